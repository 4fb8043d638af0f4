// A READ into two buffers is one WR on most adapters, and two on those that cannot scatter it. A
// refactoring lost the opcode on that rare path, and opcode 0 is RDMA WRITE.
#include "common/verbs_kit.h"

enum { PIECES = 2, PIECE_BYTES = MESSAGE_BYTES / PIECES };

static void read_and_wait(const struct end* end, struct ibv_send_wr wr) {
  struct ibv_send_wr* bad;
  wr.send_flags = IBV_SEND_SIGNALED;
  MUST(ibv_post_send(end->qp, &wr, &bad));
  await_success(end->cq);
}

int main(void) {
  struct ibv_pd* pd = open_device();
  struct ibv_device_attr device;
  MUST(ibv_query_device(pd->context, &device));
  const int sges = device.max_sge_rd >= PIECES ? PIECES : 1;
  struct link link =
      open_link(pd, (struct link_options){.send_depth = 1, .recv_depth = 1, .send_sges = sges});

  struct ibv_mr* source = new_buffer(pd, IBV_ACCESS_REMOTE_READ);
  const uintptr_t from = (uintptr_t)source->addr;
  const struct ibv_sge sink = whole(link.client.buffer);
  struct ibv_sge pieces[PIECES] = {{sink.addr + PIECE_BYTES, PIECE_BYTES, sink.lkey},
                                   {sink.addr, PIECE_BYTES, sink.lkey}};

  if (sges == PIECES) {
    read_and_wait(&link.client, (struct ibv_send_wr){.sg_list = pieces,
                                                     .num_sge = PIECES,
                                                     .opcode = IBV_WR_RDMA_READ,
                                                     .wr.rdma = {from, source->rkey}});
  } else {
    for (int index = 0; index < PIECES; ++index) {
      struct ibv_send_wr wr = {.sg_list = &pieces[index],
                               .num_sge = 1,
                               .wr.rdma = {from + index * PIECE_BYTES, source->rkey}};
#ifdef FIXED
      wr.opcode = IBV_WR_RDMA_READ;  // the BUG is the lack of this line
#endif
      read_and_wait(&link.client, wr);
    }
  }

  free_buffer(source);
  close_link(&link);
  close_device(pd);
}
