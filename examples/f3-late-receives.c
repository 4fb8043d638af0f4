// A send's completion says that the message has arrived, not that the receiver has reposted. A
// receive queue exactly as deep as the sender's window is therefore sometimes empty.
#include "common/verbs_kit.h"

enum { MESSAGES = 16, WINDOW = 2 };

int main(void) {
  struct link_options options = {.send_depth = WINDOW, .recv_depth = WINDOW};
#ifndef FIXED
  options.no_rnr_retries = true;  // BUG: "the window is never larger than the receive queue"
#endif
  struct ibv_pd* pd = open_device();
  struct link link = open_link(pd, options);
  post_recvs(&link.server, WINDOW);

  struct ibv_wc wc;
  for (int sent = 0, completed = 0, received = 0; completed < MESSAGES || received < MESSAGES;) {
    if (sent < MESSAGES && sent - completed < WINDOW) {
      MUST(post_send(&link.client, sent++, IBV_SEND_SIGNALED));
    }
    while (poll_success(link.client.cq, &wc)) ++completed;
    while (poll_success(link.server.cq, &wc)) {
      if (++received + WINDOW <= MESSAGES) MUST(post_recv(&link.server, wc.wr_id));
    }
  }

  close_link(&link);
  close_device(pd);
}
