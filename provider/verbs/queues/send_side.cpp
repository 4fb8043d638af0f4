#include "provider/verbs/queues/send_side.h"

#include "provider/verbs/core/guard.h"
#include "provider/verbs/queues/sges.h"
#include "sim/config/names.h"
#include "sim/log/event_log.h"

namespace sv::provider {

SendSide::SendSide(const Object& owner, sim::QpContext& qp, Use<Cq> cq, const ibv_qp_cap& sizes,
                   bool signals_all, std::atomic<uint32_t>& receives_seen, WorkInFlight* checks)
    : process_(owner.process()),
      behaviour_(owner.context().config().behaviour),
      qp_(qp),
      cq_(std::move(cq)),
      writer_(owner.context(), static_cast<ibv_qp_type>(qp.type), sizes, signals_all),
      posts_(process_, qp.port.device, sim::Verb::ibv_post_send, &qp),
      engine_(std::make_shared<sim::SendEngine>(process_, qp, sizes.max_send_wr,
                                                WqeWriter::wqe_bytes(sizes))),
      shadow_(qp.qpn, sizes.max_send_wr),
      checks_(checks) {
  qp.send_capacity = sizes.max_send_wr;
  if (checks != nullptr) checks->set_posting_lock(engine_->mutex());
  if (process_.fabric().records(sim::Recording::events)) {
    shadow_.on_walked_past = [this](const shadow::SendEntry& entry) {
      sim::log_event(process_.fabric(), process_.id(), qp_,
                     {.kind = sim::EventKind::retired,
                      .opcode = entry.opcode,
                      .depth = shadow_.entries().size(),
                      .wr_id = entry.wr_id});
    };
  }
  cq_->attach({.queue = &shadow_,
               .device = {.binding = &qp.send_completions,
                          .qp = &qp,
                          .is_send = true,
                          .halt = [this] { return halt_if_failed(); },
                          .pass_lock = [this] { const std::lock_guard lock(engine_->mutex()); },
                          .receives_seen = &receives_seen},
               .posting = &engine_->mutex(),
               .retired = &qp.requester.freed,
               .checks = checks,
               .share = &share_});
}

SendSide::~SendSide() {
  halt();
  cq_->detach(qp_.send_completions);
}

int SendSide::post(ibv_send_wr* wr, ibv_send_wr** bad, Origin origin) {
  const ibv_send_wr* const list = wr;
  int error = 0;
  try {
    const bool is_watched = posts_.is_watched();
    const sim::CallSpan span(is_watched);
    ibv_send_wr* refused = nullptr;
    if (is_watched && origin != Origin::bind_verb) [[unlikely]] {
      refused = posts_.screen(wr, error, [this](const ibv_send_wr& each) {
        return sim::Occasion{.opcode = sim::opcode_of_wr(each.opcode),
                             .signaled = writer_.is_signaled(each),
                             .wr_id = each.wr_id,
                             .length = total_length(sges_of(each))};
      });
      if (error != 0 && origin == Origin::batch) return error;
    }
    if (checks_ != nullptr) [[unlikely]]
      checks_->process_watch().look();
    if (behaviour_.free_slots_unpolled) [[unlikely]]
      free_finished_slots();
    const std::lock_guard lock(engine_->mutex());
    uint32_t count = 0;
    try {
      write_wqes(wr, refused, origin, count);
    } catch (const sim::Error& refusal) {
      error = explain_refusal(
          origin == Origin::bind_verb ? sim::Verb::ibv_bind_mw : sim::Verb::ibv_post_send, refusal,
          qp_.ordinal);
      if (origin == Origin::batch) count = 0;
      if (!behaviour_.bad_wr_in_reset && qp_.current_state() < IBV_QPS_RTS) bad = nullptr;
    }
    if (count != 0) ring(list, count);
  } catch (const std::exception& exception) {
    error = explain_refusal(sim::Verb::ibv_post_send, exception, qp_.ordinal);
  }
  if (error != 0 && bad != nullptr) *bad = wr;
  return error;
}

// Leaves `wr` at the one that is refused.
inline void SendSide::write_wqes(ibv_send_wr*& wr, const ibv_send_wr* end, Origin origin,
                                 uint32_t& count) {
  if (const ibv_qp_state state = qp_.current_state(); state != IBV_QPS_RTS && wr != end)
      [[unlikely]]
    check_state(state);
  for (const uint32_t room = shadow_.room(); wr != end; wr = wr->next, ++count) {
    if (count == room) [[unlikely]]
      refuse_full();
    hw::SendWqe& wqe = engine_->wqe(engine_->end() + count);
    writer_.write(*wr, wqe);
    if (origin == Origin::bind_verb) wqe.binding.by_verb = true;
  }
}

// The shadow entries are there before the device can complete their WQEs.
void SendSide::ring(const ibv_send_wr* list, uint32_t count) {
  hw::Psn psn = engine_->end_psn();
  for (uint32_t index = 0; index < count; ++index, list = list->next) {
    const hw::WqeOffset offset = engine_->end() + index;
    const hw::SendWqe& wqe = engine_->wqe(offset);
    const uint32_t packets = engine_->packets_of(wqe);
    shadow_.post({wqe.wr_id, wqe.length, psn, packets, wqe.opcode, wqe.signaled});
    psn = psn + packets;
    if (process_.fabric().is_recording()) [[unlikely]]
      observe(*list, offset);
  }
  Pacer::note_send();
  engine_->ring(count);
  if (checks_ != nullptr) [[unlikely]]
    checks_->note_doorbell(count);
}

void SendSide::check_state(ibv_qp_state state) const {
  if (state < IBV_QPS_RTS) {
    sim::refuse(behaviour_.send_before_rts_errno, "the QP is in ",
                sim::name_in(sim::kStateNames, state), ", and sends need RTS");
  }
  if (state == IBV_QPS_ERR && behaviour_.post_in_error_errno != 0)
    sim::refuse(behaviour_.post_in_error_errno, "the QP is in ERR");
}

void SendSide::refuse_full() const {
  if (checks_ != nullptr) checks_->note_full_queue();
  const auto& entries = shadow_.entries();
  bool will_drain = entries.size() < qp_.send_capacity;
  for (hw::WqeOffset offset = entries.oldest(); offset != entries.end() && !will_drain;
       offset = offset + 1) {
    will_drain = entries[offset].signaled;
  }
  sim::refuse(ENOMEM, "the send queue is full (max_send_wr is ", qp_.send_capacity, "); ",
              will_drain ? "a slot is free once a completion that covers it has been polled"
                         : "no WR in it is signaled, so no slot will ever be freed");
}

void SendSide::observe(const ibv_send_wr& wr, hw::WqeOffset offset) {
  sim::Fabric& fabric = process_.fabric();
  const hw::SendWqe& wqe = engine_->wqe(offset);
  const sim::Frame site = engine_->site_of(offset) = sim::calling_site_and_callers(fabric);
  sim::log_event(fabric, process_.id(), qp_,
                 {.kind = sim::EventKind::post_send,
                  .opcode = wqe.opcode,
                  .signaled = wqe.signaled,
                  .length = wqe.length,
                  .offset = offset.value(),
                  .depth = shadow_.entries().size(),
                  .wr_id = wqe.wr_id});
  if (checks_ == nullptr) return;
  checks_->note_post(wr, wqe, offset, site);
  if (wqe.signaled) cq_->room().take(share_, qp_);
}

void SendSide::free_finished_slots() {
  if (shadow_.entries().size() == 0) return;
  {
    const std::lock_guard lock(engine_->mutex());
    engine_->cover_finished();
  }
  save_completions();
}

std::optional<uint32_t> SendSide::halt_if_failed() {
  const std::lock_guard lock(engine_->mutex());
  if (qp_.current_state() < IBV_QPS_SQE) return std::nullopt;
  flushed_until_ = engine_->halt();
  return flushed_until_.value();
}

void SendSide::change(const sim::QpChange& change) {
  if (change.from() == IBV_QPS_SQE) return leave_sqe(change);
  const std::lock_guard lock(engine_->mutex());
  change.set_attributes();
  if (change.from() == IBV_QPS_RTR) {
    engine_->start();
  } else if (change.from() == IBV_QPS_RTS && change.to() == IBV_QPS_SQD) {
    engine_->drain(change.wants_drain_event());
  } else if (change.from() == IBV_QPS_SQD && qp_.current_state() == IBV_QPS_SQD) {
    change.to() == IBV_QPS_SQD ? engine_->update_attributes() : engine_->resume();
  }
  change.set_state();
  engine_->run();
}

// What was posted in SQE must be marked for flushing before anything newer can complete.
void SendSide::leave_sqe(const sim::QpChange& change) {
  while (true) {
    cq_->terminate(qp_.send_completions);
    const std::lock_guard lock(engine_->mutex());
    if (qp_.current_state() != IBV_QPS_SQE) return;
    if (engine_->end() != flushed_until_) continue;
    change.set_attributes();
    engine_->resume();
    return change.set_state();
  }
}

void SendSide::halt() {
  const std::lock_guard lock(engine_->mutex());
  engine_->halt();
}

void SendSide::reset() {
  cq_->reset(qp_.send_completions);
  qp_.requester.freed = qp_.requester.posted.load();
}

bool SendSide::is_draining() {
  const std::lock_guard lock(engine_->mutex());
  return engine_->is_draining();
}

uint32_t SendSide::outstanding() {
  const std::lock_guard lock(engine_->mutex());
  const auto& entries = shadow_.entries();
  uint32_t count = entries.end().since(engine_->oldest_unfinished());
  for (hw::WqeOffset offset = entries.oldest();
       entries.holds(offset) && offset != engine_->oldest_unfinished(); offset = offset + 1) {
    count += entries[offset].signaled ? 1 : 0;
  }
  return count;
}

}  // namespace sv::provider
