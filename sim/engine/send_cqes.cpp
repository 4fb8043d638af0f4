#include "sim/engine/send_cqes.h"

#include "sim/device/qp_errors.h"
#include "sim/log/event_log.h"

namespace sv::sim {

void SendCqes::update_attributes() {
  // Where a CQE can be lost, a later one must not vouch for the WRs before it.
  cumulative_ = qp_.is_reliable() && !behaviour().survive_cq_overrun &&
                !fabric_.at(qp_.send_completions.cq).ignores_overrun;
  shares_cq_ = qp_.send_completions.cq == qp_.receive_completions.cq;
}

void SendCqes::reset() {
  covered_ = queue_.posted;
  pending_completions_ = 0;
  uncovered_psns_ = 0;
  qp_.requester.covered = covered_.value();
}

void SendCqes::note_ring_position() {
  position_ = fabric_.at(fabric_.at(qp_.send_completions.cq).ring.load())
                  .tail.load(std::memory_order_relaxed);
}

// Our own CQEs, and the receives that we have completed, are not replies.
void SendCqes::note_overtakers(uint32_t own_position) {
  CqContext& cq = fabric_.at(qp_.send_completions.cq);
  const CqRing ring(fabric_, cq.ring);
  for (uint32_t left = ring.size(); *position_ != own_position; ++*position_, --left) {
    const hw::Cqe& cqe = ring[*position_].cqe;
    if (left == 0 || ring.phase(*position_) != CqRing::Phase::ready ||
        (!cqe.is_send() && cqe.source_qpn != qp_.qpn)) {
      cq.has_late_sends = true;
      return;
    }
  }
  ++*position_;
}

void SendCqes::write_alone(hw::WqeOffset offset) {
  write_pending();
  write(offset, hw::CqeKind::send_by_offset, IBV_WC_SUCCESS, 1);
}

// It yields no completion, so it must not be what overruns the CQ.
void SendCqes::cover_finished() {
  if (!queue_.running || covered_ == queue_.oldest) return;
  CqWriter writer(fabric_, self_, self_, qp_.send_completions);
  if (!writer.try_claim()) return;
  writer.entry().set_target(0, 0);
  writer.entry().cqe = {
      .key = queue_.oldest.value() - 1, .completions = 1, .kind = hw::CqeKind::send_by_offset};
  if (!writer.publish(false)) return;
  covered_ = queue_.oldest;
  uncovered_psns_ = 0;
  qp_.requester.covered = covered_.value();
}

void SendCqes::fail(hw::WqeOffset offset, ibv_wc_status status) {
  // An unreliable QP only stops sending, and can be started again.
  uint8_t sending = IBV_QPS_RTS;
  const bool in_sqe = !qp_.is_reliable() && !behaviour().ud_error_is_fatal &&
                      qp_.state.compare_exchange_strong(sending, IBV_QPS_SQE);
  if (in_sqe) log_event(fabric_, self_, qp_, {.kind = EventKind::state, .code = IBV_QPS_SQE});
  const bool in_error = !in_sqe && enter_error(fabric_, self_, qp_);
  const uint32_t packets = queue_.progress(offset).packets;
  uncovered_psns_ += packets;
  write(offset, is_cumulative(packets) ? hw::CqeKind::send_by_psn : hw::CqeKind::send_by_offset,
        status, 1);
  if (in_error) announce_error(fabric_, self_, qp_);
  if (in_sqe) request_terminal(fabric_, qp_.send_completions);
}

void SendCqes::write(hw::WqeOffset offset, hw::CqeKind kind, ibv_wc_status status,
                     uint32_t completions) {
  const hw::SendWqe& work = queue_.wqe(offset);
  const bool failed = status != IBV_WC_SUCCESS;
  const hw::Psn psn =
      failed ? queue_.acknowledged_psn : queue_.progress(offset).end_psn().previous();
  const uint32_t key = kind == hw::CqeKind::send_by_psn ? psn.value() : offset.value();
  const auto covers = static_cast<uint16_t>(completions);
  covered_ = offset + 1;
  if (covered_ == queue_.oldest) uncovered_psns_ = 0;
  qp_.requester.covered.store(covered_.value(), std::memory_order_relaxed);
  if (fabric_.records(Recording::events)) [[unlikely]] {
    append_event(fabric_, self_, qp_,
                 {.kind = EventKind::cqe,
                  .code = static_cast<uint8_t>(kind),
                  .opcode = work.opcode,
                  .status = static_cast<uint8_t>(status),
                  .psn = psn,
                  .offset = key,
                  .count = completions});
  }
  // A try fails only if the CQ is being resized, or if we were descheduled in the middle of it.
  for (int tries = 0; tries < 1000; ++tries) {
    CqWriter writer(fabric_, self_, self_, qp_.send_completions);
    const CqWriter::Room room = writer.claim(completions);
    if (room == CqWriter::Room::overrun)
      fail_with_event(fabric_, self_, qp_, IBV_EVENT_QP_FATAL, {"its CQ has overrun"});
    if (room == CqWriter::Room::moving) continue;
    if (room != CqWriter::Room::found) return;
    const uint32_t overtakers = writer.position() - position_.value_or(writer.position());
    writer.entry().set_target(overtakers, 0);
    new (&writer.entry().cqe) hw::Cqe{.key = key,
                                      .length = work.length,
                                      .local_qpn = qp_.qpn,
                                      .completions = covers,
                                      .kind = kind,
                                      .status = static_cast<uint8_t>(status),
                                      .opcode = work.opcode};
    if (writer.publish(failed && behaviour().send_error_is_solicited)) {
      if (position_) note_overtakers(writer.position());
      return;
    }
    completions = 1;  // the room for the others is taken already
  }
}

}  // namespace sv::sim
