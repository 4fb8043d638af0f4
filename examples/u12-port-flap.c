// A port that comes back does not revive the QPs that ran out of retries while it was down. They
// stay in ERR, and flush whatever is posted, until they are connected again.
#include <unistd.h>

#include "common/verbs_kit.h"

enum { WRITES = 4, PATIENCE_MS = 1000 };

static void await_port(struct ibv_context* context) {
  for (int waited = 0; waited < PATIENCE_MS; ++waited) {
    usleep(1000);
    struct ibv_port_attr port;
    MUST(ibv_query_port(context, 1, &port));
    if (port.state == IBV_PORT_ACTIVE) return;
  }
  give_up("the port stays down");
}

int main(void) {
  struct ibv_pd* pd = open_device();
  struct link link = open_link(pd, (struct link_options){.send_depth = 1, .recv_depth = 1});

  for (int written = 0; written < WRITES;) {
    MUST(post_write(&link.client, written, IBV_SEND_SIGNALED, &link.server));
    struct ibv_wc wc;
    while (!poll_any(link.client.cq, &wc)) continue;
    if (wc.status == IBV_WC_SUCCESS) {
      ++written;
      continue;
    }
    await_port(pd->context);
#ifdef FIXED
    reconnect(&link);  // the BUG is the lack of this line
#endif
  }

  close_link(&link);
  close_device(pd);
}
