// A reply proves that the request arrived. It does not free the request's send slot: only polling
// the send's own completion does, and that may come after the reply's.
#include "common/verbs_kit.h"

enum { CALLS = 8 };

struct server {
  const struct end* end;
  int unanswered;
  bool sending;
};

static void serve(struct server* server) {
  struct ibv_wc wc;
  while (poll_success(server->end->cq, &wc)) {
    if (wc.opcode == IBV_WC_RECV) ++server->unanswered;
    if (wc.opcode == IBV_WC_SEND) server->sending = false;
  }
  if (server->unanswered == 0 || server->sending) return;
  MUST(post_send(server->end, 0, IBV_SEND_SIGNALED));
  --server->unanswered;
  server->sending = true;
}

int main(void) {
  struct ibv_pd* pd = open_device();
  struct link link = open_link(pd, (struct link_options){.send_depth = 1, .recv_depth = CALLS});
  struct server server = {&link.server};
  post_recvs(&link.server, CALLS);
  post_recvs(&link.client, CALLS);

  for (int call = 0; call < CALLS; ++call) {
    MUST(post_send(&link.client, call, IBV_SEND_SIGNALED));
    for (bool replied = false, slot_is_free = false; !replied || !slot_is_free;) {
      serve(&server);
      struct ibv_wc wc;
      if (!poll_success(link.client.cq, &wc)) continue;
      replied |= wc.opcode == IBV_WC_RECV;
#ifdef FIXED
      slot_is_free |= wc.opcode == IBV_WC_SEND;
#else
      slot_is_free |= replied;  // BUG
#endif
    }
  }

  while (server.sending) serve(&server);
  close_link(&link);
  close_device(pd);
}
