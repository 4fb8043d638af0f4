// Connections share a CQ, and each completion is dispatched through a pointer in its wr_id. A
// waiter hangs, and the device gets the blame; the report shows that it delivered the completion.
#include "common/verbs_kit.h"

enum { LINKS = 2 };

struct slot {
  bool* waiter;  // to be woken on completion
};

static void on_completion(struct slot* slot) {
#ifdef FIXED
  const struct slot finished = *slot;
  *slot = (struct slot){0};
  if (finished.waiter) *finished.waiter = true;
#else
  *slot = (struct slot){0};
  if (slot->waiter) *slot->waiter = true;  // BUG: the slot has just been cleared
#endif
}

int main(void) {
  struct ibv_pd* pd = open_device();
  struct ibv_cq* pool = MADE(ibv_create_cq(pd->context, 2 * LINKS, NULL, NULL, 0));
  struct link links[LINKS];
  for (int index = 0; index < LINKS; ++index) {
    links[index] =
        open_link(pd, (struct link_options){.send_depth = 1, .recv_depth = 1, .client_cq = pool});
  }

  for (struct link* link = links; link < links + LINKS; ++link) {
    bool woken = false;
    struct slot slot = {&woken};
    MUST(post_write(&link->client, (uintptr_t)&slot, IBV_SEND_SIGNALED, &link->server));
    while (!woken) on_completion((struct slot*)await_success(pool).wr_id);
  }

  for (int index = 0; index < LINKS; ++index) close_link(&links[index]);
  MUST(ibv_destroy_cq(pool));
  close_device(pd);
}
