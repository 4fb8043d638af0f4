// When a connection fails, a flush for each of its other WRs is still to come from the shared CQ.
// Their requests must live until then.
#include <assert.h>

#include "common/verbs_kit.h"

enum { LINKS = 2, DEPTH = 4 };

struct connection {
  struct link link;
  int outstanding;
  bool freed;  // stands for free(), so that the late use is an assertion and not luck
};

static int live = LINKS;

static void complete(struct connection* connection, bool failed) {
  assert(!connection->freed);
  --connection->outstanding;
#ifdef FIXED
  (void)failed;
  connection->freed = connection->outstanding == 0;
#else
  connection->freed = connection->outstanding == 0 || failed;  // BUG: its flushes are yet to come
#endif
  if (connection->freed) --live;
}

int main(void) {
  struct ibv_pd* pd = open_device();
  struct ibv_cq* cq = MADE(ibv_create_cq(pd->context, LINKS * (DEPTH + 1), NULL, NULL, 0));
  const struct link_options options = {.send_depth = DEPTH, .recv_depth = 1, .client_cq = cq};
  struct connection connections[LINKS];
  for (struct connection* each = connections; each < connections + LINKS; ++each) {
    *each = (struct connection){open_link(pd, options), DEPTH};
    for (int count = 0; count < DEPTH; ++count) {
      MUST(post_write(&each->link.client, (uintptr_t)each, IBV_SEND_SIGNALED, &each->link.server));
    }
  }

  bool healthy = true;
  struct ibv_wc wc;
  while (live > 0) {
    while (poll_any(cq, &wc)) {
      complete((struct connection*)wc.wr_id, wc.status != IBV_WC_SUCCESS);
      healthy &= wc.status == IBV_WC_SUCCESS;
    }
  }

  for (int index = 0; index < LINKS; ++index) close_link(&connections[index].link);
  MUST(ibv_destroy_cq(cq));
  close_device(pd);
  if (!healthy) give_up("a connection failed");
}
