// A host that dies sends no goodbye, and a QP with nothing to send never finds out. Whoever waits
// for a reply must send something now and then.
#include "common/verbs_kit.h"

// A server whose connection has failed says nothing more.
static void serve(const struct end* server) {
  struct ibv_wc wc;
  if (poll_any(server->cq, &wc) && wc.status == IBV_WC_SUCCESS && wc.opcode == IBV_WC_RECV) {
    MUST(post_send(server, 0, IBV_SEND_SIGNALED));
  }
}

#ifdef FIXED
// A WRITE of no bytes needs no key and no receive, and fails if the peer is gone.
static void keep_alive(const struct end* client) {
  struct ibv_send_wr probe = {.opcode = IBV_WR_RDMA_WRITE, .send_flags = IBV_SEND_SIGNALED};
  struct ibv_send_wr* bad;
  MUST(ibv_post_send(client->qp, &probe, &bad));
}
#endif

int main(void) {
  struct ibv_pd* pd = open_device();
  struct link link = open_link(pd, (struct link_options){.send_depth = 1, .recv_depth = 1});
  post_recvs(&link.server, 1);
  post_recvs(&link.client, 1);
  MUST(post_send(&link.client, 0, IBV_SEND_SIGNALED));

  bool replied = false;
  double idle_since = 0;  // 0 while a send is outstanding
  while (!replied || idle_since == 0) {
    serve(&link.server);
    struct ibv_wc wc;
    if (poll_success(link.client.cq, &wc)) {
      replied |= wc.opcode == IBV_WC_RECV;
      if (wc.opcode != IBV_WC_RECV) idle_since = seconds_now();
    }
#ifdef FIXED
    // The BUG is the lack of this probe.
    if (idle_since != 0 && seconds_now() - idle_since > 0.1) {
      keep_alive(&link.client);
      idle_since = 0;
    }
#endif
  }

  close_link(&link);
  close_device(pd);
}
