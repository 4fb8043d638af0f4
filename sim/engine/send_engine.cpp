#include "sim/engine/send_engine.h"

#include "sim/os/hash.h"
#include "sim/process/events.h"

namespace sv::sim {

SendEngine::SendEngine(Process& process, QpContext& qp, uint32_t capacity, uint32_t wqe_bytes)
    : process_(process),
      fabric_(process.fabric()),
      qp_(qp),
      queue_(capacity, wqe_bytes),
      cqes_(process, qp, queue_),
      link_(process),
      transmitter_(process, qp, queue_, link_, cqes_),
      fast_path_(process, qp, queue_, link_),
      is_ever_lazy_(fabric_.config().schedule != Schedule::eager || behaviour().lazy_reads ||
                    behaviour().overtake_fetches || behaviour().relaxed_ordering),
      has_fast_path_(!is_ever_lazy_ && !behaviour().bytes_out_of_order &&
                     !behaviour().early_completion && fabric_.config().rails_are_routed &&
                     !fabric_.has_links() && FastPath::is_wanted()) {
  queue_.attributes.service = ib::service_of(qp.type);
}

void SendEngine::start() {
  halt();
  update_attributes();
  queue_.start(qp_.first_send_psn);
}

void SendEngine::update_attributes() {
  constexpr Duration kTimeoutUnit{4096};
  queue_.attributes = {
      .service = queue_.attributes.service,
      .max_rd_atomic = qp_.max_rd_atomic,
      .retry_count = qp_.retry_count,
      .rnr_retry = qp_.rnr_retry,
      .qpn = qp_.qpn,
      .peer = qp_.peer,
      .mtu = std::clamp(qp_.mtu, 256U, 4096U),
      .max_message = fabric_.device(qp_.port.device).limits.max_msg_size,
      .timeout = qp_.timeout == 0 ? Duration{}
                                  : fabric_.scaled(kTimeoutUnit * (int64_t{1} << qp_.timeout % 32)),
      .time_scale = fabric_.config().time_scale};
  link_.router().set_sender({identity_of(fabric_, process_.id(), qp_), qp_.qpn});
  link_.router().peer(qp_.peer);  // while it is there to be asked
  transmitter_.update_attributes();
  if (transmitter_.is_on_wire()) process_.wire()->expect_responses(qp_.qpn, weak_from_this());
  cqes_.update_attributes();
  fast_path_.update_attributes();
}

void SendEngine::drain(bool with_event) {
  queue_.released = queue_.posted;
  run();
  draining_ = true;
  drain_event_ = with_event;
}

void SendEngine::resume() {
  if (!queue_.running) {
    halt();
    queue_.start(queue_.posted_psn);
  }
  draining_ = false;
}

hw::WqeOffset SendEngine::halt() {
  draining_ = false;
  link_.detach();
  queue_.halt();
  cqes_.reset();
  transmitter_.halt();
  qp_.requester.finished = queue_.posted.value();
  qp_.requester.waiting = Waiting::nothing;
  return queue_.posted;
}

// Gives how many WQEs are left.
inline uint32_t SendEngine::take_fast_path(uint32_t count) {
  const SendCqes::Burst burst(cqes_);
  Traffic& traffic = qp_.requester.traffic;
  while (uint32_t carried = count != 0 ? fast_path_.carry(count) : 0) {
    for (count -= carried; carried > 0; --carried) {
      const hw::SendWqe& work = queue_.wqe(queue_.posted);
      const bool is_read = work.opcode == hw::Opcode::rdma_read;
      traffic.add(Counter::port_xmit_packets, 1);
      traffic.add(is_read ? Counter::port_rcv_data : Counter::port_xmit_data, work.length);
      if (is_read) traffic.add(Counter::port_rcv_packets, 1);
      cqes_.complete(queue_.post_finished());
    }
  }
  qp_.requester.posted.store(queue_.posted.value(), std::memory_order_relaxed);
  qp_.requester.finished.store(queue_.posted.value(), std::memory_order_relaxed);
  return count;
}

void SendEngine::ring(uint32_t count) {
  if (has_fast_path_ && queue_.oldest == queue_.posted && queue_.running && !link_.is_busy() &&
      qp_.current_state() == IBV_QPS_RTS) {
    count = take_fast_path(count);
    if (count == 0) return;
  }
  for (; count > 0; --count) transmitter_.post();
  qp_.requester.posted.store(queue_.posted.value(), std::memory_order_relaxed);
  if (qp_.current_state() >= IBV_QPS_SQE) [[unlikely]]
    return announce_flushes();
  if (is_ever_lazy_ && puts_off()) [[unlikely]] {
    if (queue_.released == queue_.oldest) qp_.requester.waiting = Waiting::schedule;
    if (!std::exchange(doorbell_put_off_, true)) process_.doorbells().put_off(weak_from_this());
    return;
  }
  queue_.released = queue_.posted;
  run();
  // Whoever failed the QP meanwhile may not have seen these WQEs.
  if (queue_.running && !cqes_.has_covered_all() && qp_.current_state() == IBV_QPS_ERR) [[unlikely]]
    announce_flushes();
}

void SendEngine::announce_flushes() {
  request_terminal(fabric_, qp_.send_completions);
  if (!behaviour().post_in_error_wakes) return;
  notify(fabric_, process_.id(), fabric_.at(qp_.send_completions.cq),
         behaviour().send_error_is_solicited);
}

bool SendEngine::puts_off() {
  const FabricConfig& config = fabric_.config();
  return behaviour().lazy_reads || config.schedule == Schedule::lazy ||
         (is_random(config.schedule) && mix(config.seed, qp_.ordinal, ++doorbells_) % 2 == 0) ||
         (qp_.is_reliable() && transmitter_.awaits_overtaker());
}

void SendEngine::ring_late() {
  const std::lock_guard lock(mutex_);
  doorbell_put_off_ = false;
  queue_.released = queue_.posted;
  run();
}

void SendEngine::take(const ib::Packet& response) {
  const std::lock_guard lock(mutex_);
  if (queue_.running) transmitter_.take_from_wire(response);
}

void SendEngine::act() {
  const std::lock_guard lock(mutex_);
  run();
}

void SendEngine::run() {
  const auto is_live = [&] { return queue_.running && qp_.current_state() < IBV_QPS_SQE; };
  if (!queue_.running) return;
  queue_.attributes.qkey = qp_.qkey.load(std::memory_order_relaxed);  // it may change in RTS
  {
    const SendCqes::Burst burst(cqes_);
    while (is_live() && transmitter_.step()) {
    }
    if (WireAccess* wire = process_.wire()) wire->flush();
  }
  RequesterStatus& status = qp_.requester;
  status.finished.store(queue_.oldest.value(), std::memory_order_relaxed);
  status.waiting.store(queue_.waiting, std::memory_order_relaxed);
  status.drop_reason.store(queue_.drop_reason, std::memory_order_relaxed);
  if (queue_.waiting == Waiting::nothing && !draining_ && !link_.is_busy()) [[likely]]
    return;
  if (!is_live()) return link_.detach();
  if (draining_ && (queue_.oldest == queue_.posted || !queue_.progress(queue_.oldest).started)) {
    draining_ = false;
    if (drain_event_) raise_qp_event(fabric_, process_.id(), qp_, IBV_EVENT_SQ_DRAINED);
  }
  set_timer(transmitter_.begin_waiting());
}

void SendEngine::set_timer(Time due) {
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
