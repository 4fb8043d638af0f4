#include "provider/verbs/queues/receive_side.h"

#include "provider/verbs/queues/receive_posting.h"
#include "sim/device/held_receive.h"
#include "sim/log/event_log.h"

namespace sv::provider {

ReceiveSide::ReceiveSide(const Object& owner, sim::QpContext& qp, Use<Cq> cq, Use<Srq> srq,
                         const ibv_qp_cap& sizes, std::atomic<uint32_t>& receives_seen,
                         WorkInFlight* checks)
    : process_(owner.process()),
      behaviour_(owner.context().config().behaviour),
      qp_(qp),
      cq_(std::move(cq)),
      srq_(std::move(srq)),
      max_sge_(sizes.max_recv_sge),
      posts_(process_, qp.port.device, sim::Verb::ibv_post_recv, &qp) {
  shadow::WorkQueue* queue = nullptr;
  if (srq_) {
    queue = &shared_.emplace(srq_->shadow());
  } else {
    queue = &own_.emplace(process_, qp, sizes).shadow;
  }
  sim::ReceiveQueue& device = own_ ? own_->device : srq_->device();
  qp.receives = device.ref();
  if (own_ && checks != nullptr)
    own_checks_ = std::make_unique<PostedReceives>(ProcessWatch::of(owner.shared_process()),
                                                   device.context(), &qp);
  checks_ = own_ ? own_checks_.get() : srq_->checks();
  cq_->attach({.queue = queue,
               .device = {.binding = &qp.receive_completions,
                          .qp = &qp,
                          .halt = [this] { return halt(); },
                          .receives_seen = &receives_seen},
               .posting = &mutex_,
               .retired = &device.context().retired,
               .is_shared = shared_.has_value(),
               .checks = checks,
               .receives = checks_,
               .share = &share_});
  if (checks_ != nullptr) checks_->attach(qp);
  if (own_checks_) own_checks_->enrol();
}

ReceiveSide::~ReceiveSide() {
  if (own_checks_) own_checks_->leave();
  if (checks_ != nullptr) checks_->detach(qp_);
  return_held_to_srq();
  cq_->detach(qp_.receive_completions);
}

void ReceiveSide::reset() {
  return_held_to_srq();
  cq_->reset(qp_.receive_completions);
  const std::lock_guard lock(mutex_);
  if (own_) own_->device.clear();
  if (own_checks_) own_checks_->reset();
  stranded_from_.reset();
}

int ReceiveSide::post(ibv_recv_wr* list, ibv_recv_wr** bad) {
  if (!behaviour_.bad_wr_in_reset && qp_.current_state() == IBV_QPS_RESET) [[unlikely]]
    bad = nullptr;
  const int error = post_receives(posts_, sim::Verb::ibv_post_recv, qp_.ordinal, mutex_, list, bad,
                                  [this](const ibv_recv_wr& wr) { post_one(wr); });
  // Looked at afterwards: whoever failed the QP meanwhile may not have seen these receives.
  if (qp_.current_state() == IBV_QPS_ERR && outstanding() != 0 &&
      behaviour_.flush_receives_posted_in_error) [[unlikely]] {
    sim::Fabric& fabric = process_.fabric();
    sim::request_terminal(fabric, qp_.receive_completions);
    if (behaviour_.post_in_error_wakes)
      sim::notify(fabric, process_.id(), fabric.at(qp_.receive_completions.cq), true);
  }
  return error;
}

void ReceiveSide::post_one(const ibv_recv_wr& wr) {
  if (!own_) [[unlikely]]
    sim::refuse(EINVAL, "the QP takes its receives from an SRQ: use ibv_post_srq_recv");
  if (const ibv_qp_state state = qp_.current_state();
      state == IBV_QPS_RESET || state == IBV_QPS_ERR) [[unlikely]] {
    check_state(state);
  }
  const auto sges = checked_sges(wr, max_sge_, EINVAL);
  if (own_->shadow.room() == 0) [[unlikely]] {
    sim::refuse(ENOMEM, "the receive queue is full (max_recv_wr is ", outstanding(),
                "); a slot is free once its completion has been polled");
  }
  own_->shadow.post(wr.wr_id);
  if (behaviour_.poison_receives) [[unlikely]]
    poison_buffers(process_, qp_.pd, sges);
  if (process_.fabric().is_recording()) [[unlikely]]
    observe(wr);
  own_->device.post(sges);
  // A free slot lies in the cache of the sender that last read it.
  constexpr uint32_t kAhead = 4;
  if (own_->shadow.room() > kAhead)
    sim::os::prefetch_for_write(&own_->wqes.wqe(own_->device.posted() + kAhead));
}

void ReceiveSide::check_state(ibv_qp_state state) {
  if (state == IBV_QPS_RESET)
    sim::refuse(EINVAL, "the QP is in RESET, and receives need INIT or later");
  if (behaviour_.post_in_error_errno != 0)
    sim::refuse(behaviour_.post_in_error_errno, "the QP is in ERR");
  if (!behaviour_.flush_receives_posted_in_error && !stranded_from_)
    stranded_from_ = own_->device.posted();
}

void ReceiveSide::observe(const ibv_recv_wr& wr) {
  sim::Fabric& fabric = process_.fabric();
  if (fabric.records(sim::Recording::checks)) cq_->room().take(share_, qp_);
  if (own_checks_) own_checks_->note_post(wr, own_->device.posted());
  sim::log_event(fabric, process_.id(), qp_,
                 {.kind = sim::EventKind::post_receive,
                  .length = static_cast<uint32_t>(total_length(sges_of(wr))),
                  .offset = own_->device.posted(),
                  .depth = outstanding(),
                  .wr_id = wr.wr_id});
}

std::optional<uint32_t> ReceiveSide::halt() {
  if (qp_.current_state() != IBV_QPS_ERR) return std::nullopt;
  // A responder that got in before the error may yet write a CQE.
  if (qp_.responder.lock != 0) process_.synchronize();
  const uint32_t held = release_held();
  if (!own_) return held;
  const std::lock_guard lock(mutex_);
  own_->device.context().taken = own_->device.posted();
  return stranded_from_.value_or(own_->device.posted());
}

// Gives the slot of the receive that the QP has taken and will never complete.
uint32_t ReceiveSide::release_held() {
  if (qp_.responder.held.load().stage() == sim::HeldReceive::Stage::none) return hw::kNoSlot;
  std::unique_lock<std::mutex> no_resize;
  if (srq_) no_resize = srq_->lock();
  sim::Fabric& fabric = process_.fabric();
  const sim::HeldReceive held = sim::settle_held_receive(
      fabric, qp_, {process_.id(), &fabric.at(qp_.receives), &qp_.receive_completions});
  qp_.responder.held = held.at(sim::HeldReceive::Stage::none);
  return held.is_held() ? held.slot : hw::kNoSlot;
}

void ReceiveSide::return_held_to_srq() {
  const uint32_t held = srq_ ? release_held() : hw::kNoSlot;
  if (held == hw::kNoSlot) return;
  if (checks_ != nullptr) checks_->note_purge(held);
  if (srq_->shadow().take(held)) ++srq_->device().context().retired;
}

void ReceiveSide::note_error() {
  if (own_checks_) own_checks_->note_error();
}

}  // namespace sv::provider
