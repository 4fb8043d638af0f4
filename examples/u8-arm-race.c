// Arming a CQ asks for an event on the *next* completion. One that lands between the last poll and
// the arming raises none, so the CQ must be polled once more before sleeping.
#include "common/verbs_kit.h"

enum { WRITES = 4 };

static void await_completion(struct ibv_cq* cq) {
  struct ibv_wc wc;
  while (!poll_success(cq, &wc)) {
    MUST(ibv_req_notify_cq(cq, 0));
#ifdef FIXED
    if (poll_success(cq, &wc)) return;  // the BUG is the lack of this line
#endif
    struct ibv_cq* woken;
    void* context;
    MUST(ibv_get_cq_event(cq->channel, &woken, &context));
    ibv_ack_cq_events(woken, 1);
  }
}

int main(void) {
  struct ibv_pd* pd = open_device();
  struct ibv_comp_channel* channel = MADE(ibv_create_comp_channel(pd->context));
  struct link link =
      open_link(pd, (struct link_options){.send_depth = 1, .recv_depth = 1, .channel = channel});

  for (int count = 0; count < WRITES; ++count) {
    MUST(post_write(&link.client, count, IBV_SEND_SIGNALED, &link.server));
    await_completion(link.client.cq);
  }

  close_link(&link);
  MUST(ibv_destroy_comp_channel(channel));
  close_device(pd);
}
