// What a device says of its limits, and what it does at them.
#include <dlfcn.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "subject.h"

static uint32_t most_of(size_t member) {
  for (uint32_t asked = 1;; ++asked) {
    struct ibv_qp_init_attr shape = qp_shape(IBV_QPT_RC);
    memcpy((char*)&shape.cap + member, &asked, sizeof asked);
    struct ibv_qp* qp = ibv_create_qp(pd, &shape);
    if (qp == NULL) return asked - 1;
    MUST(ibv_destroy_qp(qp));
  }
}

static int most_in_a_read(uint32_t send_sges) {
  struct ibv_qp_init_attr shape = qp_shape(IBV_QPT_RC);
  shape.cap.max_send_sge = send_sges;
  replace_client(MADE(ibv_create_qp(pd, &shape)));
  const struct ibv_sge far = whole(pair.server.buffer);
  struct ibv_sge sges[MESSAGE_BYTES];
  struct ibv_send_wr wr = {.sg_list = sges,
                           .opcode = IBV_WR_RDMA_READ,
                           .send_flags = IBV_SEND_SIGNALED,
                           .wr.rdma = {far.addr, far.lkey}};
  for (struct ibv_send_wr* bad;; await_success(pair.client.cq)) {
    sges[wr.num_sge] = part_of(pair.client.buffer, wr.num_sge, 1);
    ++wr.num_sge;
    if (ibv_post_send(pair.client.qp, &wr, &bad) != 0) return wr.num_sge - 1;
  }
}

// Found by trying, and compared with what is advertised.
CASE(sizes) {
  struct ibv_device_attr device;
  MUST(ibv_query_device(pd->context, &device));
  const uint32_t send = most_of(offsetof(struct ibv_qp_cap, max_send_sge));
  const uint32_t receive = most_of(offsetof(struct ibv_qp_cap, max_recv_sge));
  const int read = most_in_a_read(send);
  EXPECT(device.max_sge == (int)(send < receive ? send : receive) && device.max_sge_rd == read);
  printf("SGEs %u/%u/%d, inline %u, %s, %s\n", send, receive, read,
         most_of(offsetof(struct ibv_qp_cap, max_inline_data)),
         device.atomic_cap != IBV_ATOMIC_NONE ? "atomics" : "no atomics",
         device.max_srq != 0 ? "SRQs" : "no SRQs");
}

// No setting makes every byte of a message land in order.
CASE(order_is_not_promised) {
  // Older releases lack the call.
  int (*const query)(struct ibv_qp*, enum ibv_wr_opcode, uint32_t) =
      dlsym(RTLD_DEFAULT, "ibv_query_qp_data_in_order");
  EXPECT(query == NULL || query(pair.server.qp, IBV_WR_RDMA_WRITE, 0) == 0);
}

static struct ibv_mr* regions[256];

// Each covers two bytes, and two pages.
static size_t register_until_refused(char* memory) {
  size_t count = 0;
  while (count < 256 && (regions[count] = ibv_reg_mr(pd, memory + page - 1, 2, 0)) != NULL) ++count;
  EXPECT(count < 256 && errno == ENOMEM);
  return count;
}

// With a limit of 128 pages, of which the subject's four rings and two buffers take one each.
CASE(memlock) {
  char* const memory = map_pages(256);
  const size_t count = register_until_refused(memory);
  EXPECT(count >= 58 && count <= 61);
  REFUSED(ibv_create_cq(pd->context, 4096, NULL, NULL, 0), ENOMEM);
  MUST(ibv_dereg_mr(MADE(ibv_reg_mr(pd, memory, 256 * page, IBV_ACCESS_ON_DEMAND))));
  if (fork() == 0) _exit(ibv_reg_mr(pd, memory, 128 * page, 0) == NULL);
  int status = 1;
  EXPECT(wait(&status) > 0 && status == 0);
  for (size_t index = 0; index < count; ++index) MUST(ibv_dereg_mr(regions[index]));
  EXPECT(register_until_refused(memory) == count);
  for (size_t index = 0; index < count; ++index) MUST(ibv_dereg_mr(regions[index]));
}

CASE(rlimit) {
  char* const memory = map_pages(4);
  MUST(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){page, page}));
  REFUSED(ibv_reg_mr(pd, memory, 2 * page, 0), ENOMEM);
  MUST(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){0, 0}));
  REFUSED(ibv_reg_mr(pd, memory, 1, 0), EPERM);
}
