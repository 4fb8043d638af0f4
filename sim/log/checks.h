// The findings of `run --check`. Their ids are a promise: users suppress by them.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace sv::sim {

enum class Check : uint8_t {
  send_buffer_changed,
  region_deregistered_in_flight,
  region_unmapped,
  send_queue_unsignaled,
  cq_too_small,
  events_unacknowledged,
  events_overacknowledged,
  wait_unarmed,
  wait_with_completions,
  rnr_without_retries,
  psn_mismatch,
  mtu_mismatch,
  read_depth_mismatch,
  qp_destroyed_busy,
  objects_leaked,
  qp_reused_early,
  cm_destroy_order,
  fork_unprepared,
  receive_buffer_changed,
  read_buffer_changed,
  missing_fence,
  ah_destroyed_in_flight,
  limit_exceeded,
  wr_calls_misused,
  poll_calls_misused,
  concurrent_use,
  buffer_shared,
  receives_dwindle,
  flag_ignored,
  locked_memory,
  race_hidden,
};

struct CheckInfo {
  std::string_view id;
  std::string_view fix;
  bool fails_run = true;
};

inline constexpr auto kChecks = std::to_array<CheckInfo>({
    {"send-buffer-changed",
     "Leave the buffer alone until a completion covers its WR, or post it with IBV_SEND_INLINE."},
    {"region-deregistered-in-flight",
     "Poll the completions of all WRs that use the region, or destroy their QP, before "
     "ibv_dereg_mr."},
    {"region-unmapped", "Call ibv_dereg_mr before freeing or unmapping the memory."},
    {"send-queue-unsignaled", "Set IBV_SEND_SIGNALED at least once in every max_send_wr WRs."},
    {"cq-too-small", "Size the CQ for all the work that its queues can have outstanding at once."},
    {"events-unacknowledged",
     "Acknowledge each event, on the object that it came from, before destroying that object."},
    {"events-overacknowledged", "Acknowledge each event once, on the object that it came from."},
    {"wait-unarmed", "Call ibv_req_notify_cq before each wait: arming lasts for one event."},
    {"wait-with-completions", "After ibv_req_notify_cq, poll until the CQ is empty, then wait."},
    {"rnr-without-retries",
     "Set rnr_retry (rnr_retry_count with librdmacm) above 0, or post the receive before the "
     "peer may send."},
    {"psn-mismatch", "Give each side's sq_psn to the other as its rq_psn."},
    {"mtu-mismatch", "Use the same path_mtu on both sides: the smaller of the ports' active MTUs."},
    {"read-depth-mismatch", "Keep max_rd_atomic at or below the peer's max_dest_rd_atomic."},
    {"qp-destroyed-busy", "Move the QP to ERR and poll its flushes first, if its WRs own anything.",
     false},
    {"objects-leaked", "Destroy verbs objects before exit.", false},
    {"qp-reused-early", "Wait for RDMA_CM_EVENT_TIMEWAIT_EXIT, or connect a new QP."},
    {"cm-destroy-order", "Destroy the QP, then its id, then the event channel.", false},
    {"fork-unprepared", "Call ibv_fork_init before registering memory, or set RDMAV_FORK_SAFE=1."},
    {"receive-buffer-changed",
     "Leave the buffer alone from the post of a receive until its completion is polled."},
    {"read-buffer-changed",
     "Leave the buffer alone from the post of a READ or atomic until its completion is polled."},
    {"missing-fence", "Post the later WR with IBV_SEND_FENCE, or after the first has completed."},
    {"ah-destroyed-in-flight",
     "Poll the completions of all sends that use the handle before ibv_destroy_ah."},
    {"limit-exceeded", "Ask ibv_query_port for the limit, and keep within it."},
    {"wr-calls-misused",
     "Between ibv_wr_start and ibv_wr_complete, build only what send_ops_flags named, with one "
     "data setter each."},
    {"poll-calls-misused",
     "Read only what wc_flags named, after an ibv_start_poll that gave 0 and before its one "
     "ibv_end_poll."},
    {"concurrent-use", "Let one thread in at a time, or make the object with its locks."},
    {"buffer-shared", "Give each outstanding WR its own buffer, if the bytes matter.", false},
    {"receives-dwindle", "Post a receive for each that completes, on error paths too.", false},
    {"flag-ignored", "Leave the flag out: some adapters refuse it.", false},
    {"locked-memory", "Register less, or have users raise `ulimit -l`.", false},
    {"race-hidden", "Mend the race, which --profile strict leaves open.", false},
});
static_assert(kChecks.size() == static_cast<size_t>(Check::race_hidden) + 1);

}  // namespace sv::sim
