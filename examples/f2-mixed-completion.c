// One completion covers all the unsignaled WRs before it, but has only the last one's opcode.
// Here each WRITE owns a region, and the completion of the SEND behind it must release that.
#include "common/verbs_kit.h"

enum { RING = 3 };

struct entry {
  enum ibv_wc_opcode opcode;
  struct ibv_mr* region;
};

int main(void) {
  struct ibv_pd* pd = open_device();
  struct link link = open_link(pd, (struct link_options){.send_depth = RING, .recv_depth = 1});
  post_recvs(&link.server, 1);

  struct entry ring[RING];
  for (int index = 0; index < RING - 1; ++index) {
    ring[index] = (struct entry){IBV_WC_RDMA_WRITE, new_buffer(pd, 0)};
    const struct end source = {.qp = link.client.qp, .buffer = ring[index].region};
    MUST(post_write(&source, index, 0, &link.server));
  }
  ring[RING - 1] = (struct entry){IBV_WC_SEND, NULL};
  MUST(post_send(&link.client, RING - 1, IBV_SEND_SIGNALED));

  const struct ibv_wc wc = await_success(link.client.cq);
  for (uint64_t index = 0; index <= wc.wr_id; ++index) {
#ifdef FIXED
    const enum ibv_wc_opcode opcode = ring[index].opcode;
#else
    const enum ibv_wc_opcode opcode = wc.opcode;  // BUG: true of the last entry only
#endif
    if (opcode == IBV_WC_RDMA_WRITE) free_buffer(ring[index].region);
  }

  await_success(link.server.cq);
  close_link(&link);
  close_device(pd);
}
