// A request is marked as in flight only after it has been posted. The thread that polls can get its
// completion in between.
#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "common/verbs_kit.h"

static atomic_bool is_in_flight;

static void* poll_now_and_then(void* cq) {
  struct ibv_wc wc;
  do {
    usleep(5000);
  } while (!poll_success(cq, &wc));
  assert(is_in_flight && "a completion came for no request");
  return NULL;
}

int main(void) {
  struct ibv_pd* pd = open_device();
  struct link link = open_link(pd, (struct link_options){.send_depth = 1, .recv_depth = 1});
  pthread_t poller;
  MUST(pthread_create(&poller, NULL, poll_now_and_then, link.client.cq));

#ifdef FIXED
  is_in_flight = true;  // the BUG is the lack of this line
#endif
  MUST(post_write(&link.client, 0, IBV_SEND_SIGNALED, &link.server));
  is_in_flight = true;

  pthread_join(poller, NULL);
  close_link(&link);
  close_device(pd);
}
