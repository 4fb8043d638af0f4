// A CQ must hold all that its queues can have outstanding. One sized for a single connection
// serves several for as long as it is polled promptly, and overruns on the day that it is not.
#include "common/verbs_kit.h"

enum { LINKS = 4, DEPTH = 4 };

#ifdef FIXED
enum { CQ_ENTRIES = LINKS * (DEPTH + 1) };
#else
enum { CQ_ENTRIES = DEPTH + 1 };  // BUG: right for one connection
#endif

int main(void) {
  struct ibv_pd* pd = open_device();
  struct ibv_cq* cq = MADE(ibv_create_cq(pd->context, CQ_ENTRIES, NULL, NULL, 0));
  const struct link_options options = {.send_depth = 1, .recv_depth = DEPTH, .client_cq = cq};
  struct link links[LINKS];
  for (int index = 0; index < LINKS; ++index) {
    links[index] = open_link(pd, options);
    post_recvs(&links[index].client, DEPTH);
  }

  for (int message = 0; message < LINKS * DEPTH; ++message) {
    const struct end* sender = &links[message % LINKS].server;
    MUST(post_send(sender, message, IBV_SEND_SIGNALED));
    await_success(sender->cq);
    await_success(cq);
  }

  for (int index = 0; index < LINKS; ++index) close_link(&links[index]);
  MUST(ibv_destroy_cq(cq));
  close_device(pd);
}
