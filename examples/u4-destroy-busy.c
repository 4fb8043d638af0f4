// Destroying a QP drops its WRs without completions, so whatever they own is never given back.
#include "common/verbs_kit.h"

enum { RECEIVES = 4 };

static void reclaim(struct ibv_cq* cq, int* lent) {
  struct ibv_wc wc;
  while (poll_any(cq, &wc)) {
    free_buffer((struct ibv_mr*)wc.wr_id);
    --*lent;
  }
}

int main(void) {
  struct ibv_pd* pd = open_device();
  struct ibv_cq* cq = MADE(ibv_create_cq(pd->context, RECEIVES + 1, NULL, NULL, 0));
  struct link link = open_link(
      pd, (struct link_options){.send_depth = 1, .recv_depth = RECEIVES, .client_cq = cq});

  int lent = 0;
  for (; lent < RECEIVES; ++lent) {
    const struct end sink = {.qp = link.client.qp,
                             .buffer = new_buffer(pd, IBV_ACCESS_LOCAL_WRITE)};
    MUST(post_recv(&sink, (uintptr_t)sink.buffer));
  }

#ifdef FIXED
  // The BUG is the lack of this drain.
  struct ibv_qp_attr error = {.qp_state = IBV_QPS_ERR};
  MUST(ibv_modify_qp(link.client.qp, &error, IBV_QP_STATE));
  while (lent > 0) reclaim(cq, &lent);
#endif
  close_link(&link);
  reclaim(cq, &lent);

  MUST(ibv_destroy_cq(cq));
  close_device(pd);
}
