// Events are counted for each CQ, and ibv_destroy_cq waits until all of its own are acknowledged.
// Acknowledging a whole channel's events on one CQ leaves the other waiting for ever.
#include "common/verbs_kit.h"

int main(void) {
  struct ibv_pd* pd = open_device();
  struct ibv_comp_channel* channel = MADE(ibv_create_comp_channel(pd->context));
  struct link link =
      open_link(pd, (struct link_options){.send_depth = 1, .recv_depth = 1, .channel = channel});
  MUST(ibv_req_notify_cq(link.client.cq, 0));
  MUST(ibv_req_notify_cq(link.server.cq, 0));
  post_recvs(&link.server, 1);
  MUST(post_send(&link.client, 0, IBV_SEND_SIGNALED));

  for (int events = 0; events < 2; ++events) {
    struct ibv_cq* woken;
    void* context;
    MUST(ibv_get_cq_event(channel, &woken, &context));
#ifdef FIXED
    ibv_ack_cq_events(woken, 1);
#else
    ibv_ack_cq_events(link.server.cq, 1);  // BUG: one of the two is the client's
#endif
    await_success(woken);
  }

  close_link(&link);
  MUST(ibv_destroy_comp_channel(channel));
  close_device(pd);
}
