// The adapter may read a send buffer at any time until the send completes. Most read it at once,
// so filling it with the next message seems to work.
#include "common/verbs_kit.h"

enum { MESSAGES = 4 };

int main(void) {
  struct ibv_pd* pd = open_device();
  struct link link = open_link(pd, (struct link_options){.send_depth = 1, .recv_depth = 1});
  int* outgoing = link.client.buffer->addr;
  const int* incoming = link.server.buffer->addr;

  for (int message = 0; message < MESSAGES; ++message) {
    MUST(post_recv(&link.server, message));
    MUST(post_send(&link.client, message, IBV_SEND_SIGNALED));
#ifdef FIXED
    await_success(link.client.cq);
    *outgoing = message + 1;
#else
    *outgoing = message + 1;  // BUG: the send has not completed
    await_success(link.client.cq);
#endif
    await_success(link.server.cq);
    if (*incoming != message) give_up("a message arrived with the next one's contents");
  }

  close_link(&link);
  close_device(pd);
}
