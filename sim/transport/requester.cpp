#include "sim/transport/requester.h"

#include <bit>

#include "sim/device/completions.h"
#include "sim/device/qp_errors.h"
#include "sim/log/stack.h"
#include "sim/os/hash.h"
#include "sim/process/events.h"

namespace sv::sim {

Requester::Requester(Process& process, QpContext& qp, uint32_t capacity, uint32_t wqe_bytes)
    : process_(process),
      fabric_(process.fabric()),
      qp_(qp),
      mask_(std::bit_ceil(capacity) - 1),
      wqe_bytes_(wqe_bytes),
      ring_(new std::byte[size_t{mask_ + 1} * wqe_bytes]),
      progress_(mask_ + 1),
      link_(process, qp),
      shortcut_(process, qp),
      longest_(fabric_.device(qp.port.device).limits.max_msg_size),
      is_ever_lazy_(fabric_.config().schedule != Schedule::eager ||
                    fabric_.behaviour(qp.port.device).lazy_reads) {
  connection_.port = qp.port;
  connection_.type = qp.type;
  connection_.pd = qp.pd;
  connection_.is_reliable = qp.is_reliable();
}

void Requester::start() {
  halt();
  update_attributes();
  acknowledged_psn_ = next_psn_ = sent_psn_ = posted_psn_ = qp_.first_send_psn;
  running_ = true;
}

void Requester::update_attributes() {
  constexpr Duration kTimeoutUnit{4096};
  connection_.path = qp_.path;
  connection_.peer = qp_.peer;
  connection_.port = qp_.port;
  connection_.mtu = std::clamp(qp_.mtu, 256U, 4096U);
  shortcut_.update_attributes();
  connection_.max_rd_atomic = qp_.max_rd_atomic;
  retries_left_ = connection_.retry_count = qp_.retry_count;
  rnr_retries_left_ = connection_.rnr_retry = qp_.rnr_retry;
  connection_.timeout = qp_.timeout == 0
                            ? Duration{}
                            : fabric_.scaled(kTimeoutUnit * (int64_t{1} << qp_.timeout % 32));
  // Where a CQE can be lost, a later one must not vouch for the WRs before it.
  connection_.cumulative_cqes = connection_.is_reliable && !behaviour().survive_cq_overrun &&
                                !fabric_.at(qp_.send_completions.cq).ignores_overrun;
}

void Requester::drain(bool with_event) {
  released_ = posted_;
  run();
  draining_ = true;
  drain_event_ = with_event;
}

void Requester::resume() {
  if (!running_) {
    halt();
    acknowledged_psn_ = next_psn_ = sent_psn_ = posted_psn_;
    running_ = true;
  }
  draining_ = false;
}

hw::WqeOffset Requester::halt() {
  running_ = draining_ = recovering_ = false;
  link_.clear();
  covered_ = oldest_ = next_ = released_ = posted_;
  fetches_in_flight_ = pending_completions_ = 0;
  uncovered_psns_ = 0;
  paused_until_ = {};
  ack_deadline_ = kNever;
  busy_since_.reset();
  silence_ = DropReason::none;
  qp_.requester.finished = qp_.requester.covered = posted_.value();
  qp_.requester.waiting = waiting_ = Waiting::nothing;
  return posted_;
}

void Requester::ring(uint32_t count) {
  if (oldest_ == posted_ && running_ && !is_ever_lazy_ && !link_.is_busy() &&
      qp_.current_state() == IBV_QPS_RTS) {
    for (uint32_t carried = 1; count > 0 && carried > 0; count -= carried)
      carried = take_shortcut(count);
    if (count == 0) {
      qp_.requester.posted.store(posted_.value(), std::memory_order_relaxed);
      qp_.requester.finished.store(posted_.value(), std::memory_order_relaxed);
      if (pending_completions_ != 0) write_pending_cqe();
      return;
    }
  }
  for (; count > 0; --count) {
    admit(posted_);
    posted_ = posted_ + 1;
  }
  qp_.requester.posted.store(posted_.value(), std::memory_order_relaxed);
  if (qp_.current_state() >= IBV_QPS_SQE) [[unlikely]]
    return announce_flushes();
  if (is_ever_lazy_ && puts_off()) [[unlikely]] {
    if (released_ == oldest_) qp_.requester.waiting = Waiting::schedule;
    if (!std::exchange(doorbell_put_off_, true)) process_.doorbells().put_off(weak_from_this());
    return;
  }
  released_ = posted_;
  run();
  // Whoever failed the QP meanwhile may not have seen these WQEs.
  if (running_ && covered_ != posted_ && qp_.current_state() == IBV_QPS_ERR) [[unlikely]] {
    announce_flushes();
  }
}

void Requester::announce_flushes() {
  request_terminal(fabric_, qp_.send_completions);
  if (!behaviour().post_in_error_wakes) return;
  notify(fabric_, process_.id(), fabric_.at(qp_.send_completions.cq),
         behaviour().send_error_is_solicited);
}

void Requester::admit(hw::WqeOffset offset) {
  const hw::SendWqe& work = wqe(offset);
  Progress& state = progress(offset);
  state.first_psn = posted_psn_;
  state.packets = packets_of(work, connection_.type, connection_.mtu);
  state.started = state.packetized = false;
  if (state.fault) state.fault.reset();
  posted_psn_ = state.end_psn();
  if (!process_.rules().watches(Point::wr) || qp_.current_state() >= IBV_QPS_SQE) [[likely]]
    return;
  state.fault = wr_point().decide({.opcode = work.opcode,
                                   .signaled = work.signaled,
                                   .wr_id = work.wr_id,
                                   .length = work.length});
}

FaultPoint& Requester::wr_point() {
  if (!wr_point_) wr_point_.emplace(process_, Point::wr, identity_of(fabric_, process_.id(), qp_));
  return *wr_point_;
}

bool Requester::puts_off() {
  const FabricConfig& config = fabric_.config();
  return behaviour().lazy_reads || config.schedule == Schedule::lazy ||
         mix(config.seed, qp_.ordinal, ++doorbells_) % 2 == 0;
}

void Requester::ring_late() {
  const std::lock_guard lock(mutex_);
  doorbell_put_off_ = false;
  released_ = posted_;
  run();
}

void Requester::run() {
  const auto is_live = [&] { return running_ && qp_.current_state() < IBV_QPS_SQE; };
  if (!running_) return;
  while (is_live()) {
    // Asked first, so that a packet due before the deadline comes before it, however late we are.
    const bool is_overdue = ack_deadline_ != kNever && fabric_.now() >= ack_deadline_;
    if (const auto response = link_.has_news() ? link_.receive() : std::nullopt) [[unlikely]] {
      on_response(*response);
    } else if (is_overdue) [[unlikely]] {
      on_timeout();
    } else if (!transmit_next()) {
      break;
    }
  }
  write_pending_cqe();
  qp_.requester.finished.store(oldest_.value(), std::memory_order_relaxed);
  qp_.requester.waiting.store(waiting_, std::memory_order_relaxed);
  if (waiting_ == Waiting::nothing && !draining_ && !link_.is_busy()) [[likely]]
    return;
  if (!is_live()) return;
  if (draining_ && (oldest_ == posted_ || !progress(oldest_).started)) {
    draining_ = false;
    if (drain_event_) raise_qp_event(fabric_, process_.id(), qp_, IBV_EVENT_SQ_DRAINED);
  }
  set_timer();
}

void Requester::set_timer() {
  const Time now = fabric_.now();
  if (ack_deadline_ == kNever && next_psn_ != acknowledged_psn_ &&
      connection_.timeout != Duration{}) {
    ack_deadline_ = now + connection_.timeout;
  }
  const Time due = std::min(
      {ack_deadline_, link_.begin_waiting(now), paused_until_ != Time{} ? paused_until_ : kNever});
  if (due >= timer_) return;
  timer_ = due;
  process_.timers().at(due, [weak = weak_from_this(), due] {
    const auto self = weak.lock();
    if (!self) return;
    const std::lock_guard lock(self->mutex_);
    if (self->timer_ != due) return;
    self->timer_ = kNever;
    self->run();
  });
}

}  // namespace sv::sim
