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
  std::string_view mistake;  // for the reference
  std::string_view fix;
  bool fails_run = true;
};

inline constexpr auto kChecks = std::to_array<CheckInfo>({
    {"send-buffer-changed",
     "The bytes of a SEND or WRITE change between its post and the poll of a completion that "
     "covers it. An adapter may read them at any time in between, and again for a resend. Watching "
     "ends early once the QP has had a receive completion, which may be the peer's answer, except "
     "under `receive_before_send`. Of a larger buffer, 64 KiB are sampled.",

     "Leave the buffer alone until a completion covers its WR, or post it with IBV_SEND_INLINE."},
    {"region-deregistered-in-flight",
     "`ibv_dereg_mr` is called while a posted receive, or a send WR whose completion has not been "
     "polled, has the region's lkey.",

     "Poll the completions of all WRs that use the region, or destroy their QP, before "
     "ibv_dereg_mr."},
    {"region-unmapped",
     "A WR or a peer uses a region whose pages the program has unmapped, discarded or freed back "
     "to the kernel. The device goes on using the old pages, as an adapter does, so a stale "
     "registration cache sends stale bytes.",
     "Call ibv_dereg_mr before freeing or unmapping the memory."},
    {"send-queue-unsignaled",
     "A WR is posted while every slot of the send queue holds an unsignaled one. Only a polled "
     "completion frees slots, so every later post fails.",
     "Set IBV_SEND_SIGNALED at least once in every max_send_wr WRs."},
    {"cq-too-small",
     "The signaled sends and posted receives of a CQ's queues outnumber its entries, so it "
     "overruns on the day that the poller falls behind.",
     "Size the CQ for all the work that its queues can have outstanding at once."},
    {"events-unacknowledged",
     "A CQ, QP, SRQ or id is being destroyed with events that were read and not acknowledged, so "
     "the destroy waits for ever. With several threads it is reported after a second.",

     "Acknowledge each event, on the object that it came from, before destroying that object."},
    {"events-overacknowledged",
     "More events were acknowledged than were read. A destroy waits for the two counts to be "
     "equal.",
     "Acknowledge each event once, on the object that it came from."},
    {"wait-unarmed",
     "The program sleeps on a completion channel none of whose CQs is armed. A sleep in `poll` or "
     "`epoll_wait` counts after a second, and one in `select` is not seen.",
     "Call ibv_req_notify_cq before each wait: arming lasts for one event."},
    {"wait-with-completions",
     "The program sleeps on a completion channel while a CQ holds completions from before it was "
     "armed. No event is owed for those.",
     "After ibv_req_notify_cq, poll until the CQ is empty, then wait."},
    {"rnr-without-retries",
     "A send met an RNR NAK on a QP whose `rnr_retry` is 0. With librdmacm, each side's "
     "`rnr_retry_count` is applied to the other side's QP.",

     "Set rnr_retry (rnr_retry_count with librdmacm) above 0, or post the receive before the "
     "peer may send."},
    {"psn-mismatch",
     "One side's `sq_psn` is not the other's `rq_psn`, so its first packets are taken for "
     "duplicates or refused. Both QPs must be on one machine for this to be seen.",
     "Give each side's sq_psn to the other as its rq_psn."},
    {"mtu-mismatch",
     "Two connected QPs on one machine have different values of `path_mtu`. The first message "
     "above the smaller one fails.",
     "Use the same path_mtu on both sides: the smaller of the ports' active MTUs."},
    {"read-depth-mismatch",
     "One side's `max_rd_atomic` is above the `max_dest_rd_atomic` of its peer on the same "
     "machine. It works until that many READs or atomics are in flight.",
     "Keep max_rd_atomic at or below the peer's max_dest_rd_atomic."},
    {"qp-destroyed-busy", "A QP is destroyed with WRs outstanding, which get no completions.",
     "Move the QP to ERR and poll its flushes first, if its WRs own anything.", false},
    {"objects-leaked",
     "Verbs objects are left when their device is closed or the program exits. `--fail-on-leaks` "
     "makes this a finding.",
     "Destroy verbs objects before exit.", false},
    {"qp-reused-early",
     "`rdma_connect` or `rdma_accept` is given a QP whose last connection is not past its "
     "time-wait, so packets of that one can still arrive.",
     "Wait for RDMA_CM_EVENT_TIMEWAIT_EXIT, or connect a new QP."},
    {"cm-destroy-order",
     "An id is destroyed before the QP that `rdma_create_qp` gave it, or an event channel before "
     "its ids.",
     "Destroy the QP, then its id, then the event channel.", false},
    {"fork-unprepared",
     "The process forks with memory registered and no `ibv_fork_init`, on a device that has "
     "`copy_on_fork` off, as kernels before Linux 5.12 do.",
     "Call ibv_fork_init before registering memory, or set RDMAV_FORK_SAFE=1."},
    {"receive-buffer-changed",
     "The program wrote to a receive's buffer after posting it, and a SEND then landed there. The "
     "first SGE is compared at the next three polls, and receives are sampled after 8 MiB. Past "
     "byte 64, a change counts if the message covers all of that eighth of the buffer. Under "
     "AddressSanitizer the buffer is poisoned instead, which `ASAN_OPTIONS=allow_user_poisoning=0` "
     "turns off.",

     "Leave the buffer alone from the post of a receive until its completion is polled."},
    {"read-buffer-changed",
     "The program wrote to the local buffer of a signaled READ or atomic before it polled the "
     "completion.",

     "Leave the buffer alone from the post of a READ or atomic until its completion is polled."},
    {"missing-fence",
     "A WR with no fence sends bytes that an earlier READ or atomic has yet to fetch, or changes "
     "bytes that a READ is to fetch. An adapter may carry out the later WR first.",
     "Post the later WR with IBV_SEND_FENCE, or after the first has completed."},
    {"ah-destroyed-in-flight",
     "An address handle is destroyed while a send through it has a completion to come. Some "
     "adapters look the address up as they send.",

     "Poll the completions of all sends that use the handle before ibv_destroy_ah."},
    {"limit-exceeded",
     "A message is longer than `max_msg_sz`, or a datagram or a `path_mtu` is above the port's "
     "active MTU.",
     "Ask ibv_query_port for the limit, and keep within it."},
    {"wr-calls-misused",
     "An `ibv_wr_*` call comes outside its bracket, a bracket is opened twice, an operation was "
     "not named in `send_ops_flags`, or a WR has no data setter or two.",

     "Between ibv_wr_start and ibv_wr_complete, build only what send_ops_flags named, with one "
     "data setter each."},
    {"poll-calls-misused",
     "An extended CQ is read outside a successful `ibv_start_poll`, is started twice, or is asked "
     "for a field that `wc_flags` did not name.",

     "Read only what wc_flags named, after an ibv_start_poll that gave 0 and before its one "
     "ibv_end_poll."},
    {"concurrent-use",
     "Two threads are at once in a single-threaded CQ, or in one thread domain. An adapter takes "
     "no lock there.",
     "Let one thread in at a time, or make the object with its locks."},
    {"buffer-shared",
     "A receive, READ or atomic has bytes in common with another outstanding WR. Benchmarks do "
     "this, as they never look at the data.",
     "Give each outstanding WR its own buffer, if the bytes matter.", false},
    {"receives-dwindle",
     "A receive queue was refilled to a lower level three times or more, and never came back.",
     "Post a receive for each that completes, on error paths too.", false},
    {"flag-ignored",
     "IBV_SEND_FENCE is set on a UD or UC QP, or IBV_SEND_SOLICITED on a WR that takes no receive.",
     "Leave the flag out: some adapters refuse it.", false},
    {"locked-memory",
     "The process has locked more than 8 MiB, the usual limit of a user or a container.",
     "Register less, or have users raise `ulimit -l`.", false},
    {"race-hidden",
     "The program lost a race, and one of the device's allowances saved it. The note names both.",
     "Mend the race, which --profile strict leaves open.", false},
});
static_assert(kChecks.size() == static_cast<size_t>(Check::race_hidden) + 1);

}  // namespace sv::sim
