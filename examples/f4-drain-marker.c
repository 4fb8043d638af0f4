// A queue is drained by moving its QP to ERR, posting a marker, and polling until the marker is
// flushed. The marker needs a slot, even when the queue is full.
#include "common/verbs_kit.h"

enum { RECEIVES = 8, MARKER = 1000 };

#ifdef FIXED
enum { RECV_DEPTH = RECEIVES + 1 };
#else
enum { RECV_DEPTH = RECEIVES };  // BUG: no room for the marker
#endif

static void drain(const struct end* end) {
  struct ibv_qp_attr error = {.qp_state = IBV_QPS_ERR};
  MUST(ibv_modify_qp(end->qp, &error, IBV_QP_STATE));
  MUST(post_recv(end, MARKER));
  struct ibv_wc wc;
  while (!poll_any(end->cq, &wc) || wc.wr_id != MARKER) continue;
}

int main(void) {
  struct ibv_pd* pd = open_device();
  struct link link =
      open_link(pd, (struct link_options){.send_depth = 1, .recv_depth = RECV_DEPTH});
  post_recvs(&link.server, RECEIVES);
  drain(&link.server);
  close_link(&link);
  close_device(pd);
}
