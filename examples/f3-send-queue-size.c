// Each message is two unsignaled WRITEs and a signaled SEND, so it takes three send slots.
// While completions come at once, the window never fills and a small queue goes unnoticed.
#include "common/verbs_kit.h"

enum { MESSAGES = 16, WINDOW = 4 };

#ifdef FIXED
enum { SEND_DEPTH = 3 * WINDOW };
#else
enum { SEND_DEPTH = WINDOW };  // BUG: counts messages, not WRs
#endif

int main(void) {
  struct ibv_pd* pd = open_device();
  struct link link =
      open_link(pd, (struct link_options){.send_depth = SEND_DEPTH, .recv_depth = MESSAGES});
  post_recvs(&link.server, MESSAGES);

  struct ibv_wc wc;
  for (int sent = 0, completed = 0; completed < MESSAGES;) {
    if (sent < MESSAGES && sent - completed < WINDOW) {
      MUST(post_write(&link.client, sent, 0, &link.server));
      MUST(post_write(&link.client, sent, 0, &link.server));
      MUST(post_send(&link.client, sent++, IBV_SEND_SIGNALED));
    }
    while (poll_success(link.client.cq, &wc)) ++completed;
  }

  for (int received = 0; received < MESSAGES; ++received) await_success(link.server.cq);
  close_link(&link);
  close_device(pd);
}
