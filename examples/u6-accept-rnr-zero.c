// The rnr_retry_count given to rdma_accept is applied to the *client's* QP. Left at 0, the client
// fails the first time that the server is slow to repost.
#include "common/cm_kit.h"

enum { MESSAGES = 8 };

int main(void) {
  struct cm_link link = request_connection(1);
  const struct end* client = &link.ends.client;
  const struct end* server = &link.ends.server;
  post_recvs(server, 1);

#ifdef FIXED
  struct rdma_conn_param acceptance = {.rnr_retry_count = 7};
#else
  struct rdma_conn_param acceptance = {0};  // BUG: "the server never sends, so it never retries"
#endif
  MUST(rdma_accept(link.server_id, &acceptance));
  for (int side = 0; side < 2; ++side) await_event(&link, RDMA_CM_EVENT_ESTABLISHED);

  struct ibv_wc wc;
  for (int sent = 0, completed = 0, received = 0; completed < MESSAGES || received < MESSAGES;) {
    if (sent < MESSAGES && sent == completed) MUST(post_send(client, sent++, IBV_SEND_SIGNALED));
    if (poll_success(client->cq, &wc)) ++completed;
    if (poll_success(server->cq, &wc) && ++received < MESSAGES) MUST(post_recv(server, received));
  }

  close_cm_link(&link);
}
