// After an error a completion's opcode means nothing, and a flushed receive often looks like a
// send. Choosing the clean-up by it takes one kind of request for the other.
#include <assert.h>

#include "common/verbs_kit.h"

struct request {
  bool is_receive;
};

static int outstanding;

static void release_send(const struct request* request) {
  assert(!request->is_receive);
  --outstanding;
}

static void release_receive(const struct request* request) {
  assert(request->is_receive);
  --outstanding;
}

// Returns whether the request succeeded.
static bool complete(const struct ibv_wc* wc) {
  const struct request* request = (const struct request*)wc->wr_id;
#ifdef FIXED
  const bool is_receive = request->is_receive;
#else
  const bool is_receive = wc->opcode & IBV_WC_RECV;  // BUG: read without a look at the status
#endif
  is_receive ? release_receive(request) : release_send(request);
  return wc->status == IBV_WC_SUCCESS;
}

int main(void) {
  struct ibv_pd* pd = open_device();
  struct link link = open_link(pd, (struct link_options){.send_depth = 1, .recv_depth = 1});
  const struct end* ends[] = {&link.client, &link.server};
  const struct request receive = {.is_receive = true};
  const struct request send = {.is_receive = false};

  for (int side = 0; side < 2; ++side) MUST(post_recv(ends[side], (uintptr_t)&receive));
  for (int side = 0; side < 2; ++side) {
    MUST(post_send(ends[side], (uintptr_t)&send, IBV_SEND_SIGNALED));
  }
  outstanding = 4;

  // After a failure, both QPs are moved to ERR so that every request comes back.
  bool healthy = true;
  struct ibv_qp_attr error = {.qp_state = IBV_QPS_ERR};
  for (int side = 0; outstanding > 0; side ^= 1) {
    struct ibv_wc wc;
    if (poll_any(ends[side]->cq, &wc) && !complete(&wc)) healthy = false;
    if (!healthy) MUST(ibv_modify_qp(ends[side]->qp, &error, IBV_QP_STATE));
  }

  close_link(&link);
  close_device(pd);
  if (!healthy) give_up("the connection failed");
}
