// A send slot is freed only when a completion for that WR, or a later one, is polled. A queue of
// nothing but unsignaled WRs stays full for ever.
#include "common/verbs_kit.h"

enum { WRITES = 64, DEPTH = 16 };

int main(void) {
  struct ibv_pd* pd = open_device();
  struct link link = open_link(pd, (struct link_options){.send_depth = DEPTH, .recv_depth = 1});

  for (int count = 1; count <= WRITES; ++count) {
#ifdef FIXED
    const bool signaled = count % DEPTH == 0;
#else
    const bool signaled = false;  // BUG: "nobody needs to know when these finish"
#endif
    MUST(post_write(&link.client, count, signaled ? IBV_SEND_SIGNALED : 0, &link.server));
    if (signaled) await_success(link.client.cq);
  }

  close_link(&link);
  close_device(pd);
}
