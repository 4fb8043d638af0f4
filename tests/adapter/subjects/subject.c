#include "subject.h"

struct ibv_pd* pd;
struct link pair;
bool wrongly;
size_t page;

static struct {
  const char* name;
  void (*run)(void);
} cases[64];
static size_t case_count;

void add_case(const char* name, void (*run)(void)) {
  cases[case_count].name = name;
  cases[case_count++].run = run;
}

char* map_pages(size_t count) {
  void* pages =
      mmap(NULL, count * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  EXPECT(pages != MAP_FAILED);
  return pages;
}

struct ibv_sge part_of(const struct ibv_mr* region, size_t offset, size_t length) {
  return (struct ibv_sge){(uintptr_t)region->addr + offset, length, region->lkey};
}

void post(enum ibv_wr_opcode opcode, struct ibv_sge near, const struct ibv_sge* far,
          unsigned flags) {
  const struct ibv_sge target = far != NULL ? *far : whole(pair.server.buffer);
  struct ibv_send_wr wr = {.sg_list = &near,
                           .num_sge = 1,
                           .opcode = opcode,
                           .send_flags = flags,
                           .wr.rdma = {target.addr, target.lkey}};
  struct ibv_send_wr* bad;
  MUST(ibv_post_send(pair.client.qp, &wr, &bad));
}

void transfer(enum ibv_wr_opcode opcode, struct ibv_sge near, const struct ibv_sge* far) {
  post(opcode, near, far, IBV_SEND_SIGNALED);
  await_success(pair.client.cq);
}

void receive_into(struct ibv_sge buffer) {
  struct ibv_recv_wr wr = {.sg_list = &buffer, .num_sge = 1};
  struct ibv_recv_wr* bad;
  MUST(ibv_post_recv(pair.server.qp, &wr, &bad));
}

struct ibv_wc deliver(void) {
  transfer(IBV_WR_SEND, whole(pair.client.buffer), NULL);
  return await_success(pair.server.cq);
}

struct ibv_qp_init_attr qp_shape(enum ibv_qp_type type) {
  return (struct ibv_qp_init_attr){.send_cq = pair.client.cq,
                                   .recv_cq = pair.client.cq,
                                   .cap = {DEPTH, DEPTH, 1, 1},
                                   .qp_type = type};
}

struct ibv_qp* open_datagram_qp(void) {
  struct ibv_qp_init_attr shape = qp_shape(IBV_QPT_UD);
  struct ibv_qp* qp = MADE(ibv_create_qp(pd, &shape));
  const int masks[] = {[IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY,
                       [IBV_QPS_RTS] = IBV_QP_SQ_PSN};
  for (struct ibv_qp_attr attr = {.qp_state = IBV_QPS_INIT, .port_num = 1};
       attr.qp_state <= IBV_QPS_RTS; ++attr.qp_state)
    MUST(ibv_modify_qp(qp, &attr, IBV_QP_STATE | masks[attr.qp_state]));
  return qp;
}

struct ibv_ah* open_handle(void) {
  struct ibv_port_attr port;
  MUST(ibv_query_port(pd->context, 1, &port));
  return MADE(ibv_create_ah(pd, &(struct ibv_ah_attr){.dlid = port.lid, .port_num = 1}));
}

void post_datagram(struct ibv_qp* qp, struct ibv_ah* handle, struct ibv_sge bytes, unsigned flags) {
  struct ibv_send_wr wr = {.sg_list = &bytes,
                           .num_sge = 1,
                           .opcode = IBV_WR_SEND,
                           .send_flags = flags,
                           .wr.ud = {handle, qp->qp_num}};
  struct ibv_send_wr* bad;
  MUST(ibv_post_send(qp, &wr, &bad));
}

void replace_client(struct ibv_qp* qp) {
  MUST(ibv_destroy_qp(pair.client.qp));
  pair.client.qp = qp;
  reconnect(&pair);
}

int main(int argc, char** argv) {
  for (size_t index = 0; argc > 1 && index < case_count; ++index) {
    if (strcmp(argv[1], cases[index].name) != 0) continue;
    wrongly = argc == 2;
    page = (size_t)getpagesize();
    pd = open_device();
    struct ibv_comp_channel* channel = MADE(ibv_create_comp_channel(pd->context));
    pair = open_link(
        pd, (struct link_options){.send_depth = DEPTH, .recv_depth = DEPTH, .channel = channel});
    cases[index].run();
    close_link(&pair);
    MUST(ibv_destroy_comp_channel(channel));
    close_device(pd);
    return 0;
  }
  give_up("usage: SUBJECT CASE [nearly]");
}
