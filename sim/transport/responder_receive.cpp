// The responder's part in SENDs: taking a receive, filling it and completing it.
#include "sim/config/names.h"
#include "sim/config/opcodes.h"
#include "sim/device/completions.h"
#include "sim/device/qp_errors.h"
#include "sim/fabric/addresses.h"
#include "sim/faults/actions.h"
#include "sim/faults/rulebook.h"
#include "sim/log/event_log.h"
#include "sim/os/text.h"
#include "sim/process/events.h"
#include "sim/transport/grh.h"
#include "sim/transport/responder.h"

namespace sv::sim {
namespace {

// About the time that a packet spends on a real wire, in which a receive may yet be posted.
constexpr Duration kTimeInFlight = std::chrono::microseconds(20);

}  // namespace

Response Responder::execute_send() {
  if (Step end = take_receive()) return *end;
  const bool is_datagram = qp_.type == IBV_QPT_UD;
  uint64_t offset = is_datagram ? sizeof(ibv_grh) : state_.received;
  const uint64_t end_offset = offset + request_.length;

  PieceList data = request_.data;
  ibv_grh header;
  Pieces with_header;
  if (is_datagram && request_.path.global) {
    header = make_grh(fabric_, request_);
    with_header.push_back(piece(&header, sizeof header));
    with_header.insert(with_header.end(), data.begin(), data.end());
    data = list(with_header);
    offset = 0;
  }
  Pieces targets;
  if (Step end = find_receive_buffers(offset, end_offset - offset, targets)) return *end;

  const bool rides = request_.first && request_.last && targets.size() == 1 &&
                     targets[0].iov_len <= CqEntry::kPayloadBytes &&
                     targets[0].iov_base != nullptr && !careful_ && !request_.careful;
  if (rides) {
    if (!landing_->scattered.load(std::memory_order_relaxed)) landing_->scattered = true;
  } else if (Step end = copy(PeerMemory::Way::to_target, data, list(targets), true)) {
    return *end;
  }
  if (!request_.last) return accept(ack());

  if (request_.opcode == hw::Opcode::send_with_inv) {
    const hw::Key key(request_.immediate);
    auto refusal = invalidate_window(key_entry(key), key, pd_, qp_.qpn);
    // A message that could not be completed comes again, and has ended its window already.
    if (refusal && state_.invalidated != key.value()) {
      return fail_receive(IBV_WC_MW_BIND_ERR, ResponseKind::access_error, std::move(*refusal));
    }
    if (holds_lock(visit_, state_)) state_.invalidated = key.value();
  }
  const auto length = static_cast<uint32_t>(end_offset);
  if (!(rides ? complete_receive(IBV_WC_SUCCESS, length, data, targets[0])
              : complete_receive(IBV_WC_SUCCESS, length))) {
    return Response::not_now(DropReason::peer_stuck);
  }
  if (holds_lock(visit_, state_)) state_.invalidated.reset();
  return accept(ack());
}

Responder::Step Responder::take_receive() {
  if (receives_ == nullptr) return not_ready();
  if (holder_.settle(receive_home())) {
    if (holder_.held().stage == HeldReceive::Stage::filling) return std::nullopt;
    // A sender that has lost the lock is yet to find that out.
    return Response::not_now(DropReason::peer_stuck);
  }
  const ReceiveView view(fabric_, *receives_);
  Firing rule;
  if (receive_point_ != nullptr && view.has_receive()) [[unlikely]] {
    rule = receive_point_->decide({.opcode = request_.opcode, .length = request_.message_length},
                                  state_.rule_counts);
    if (rule && rule->action != Action::delay) {
      if (Step end = obey(*rule)) return end;
    }
  }
  if (!holder_.take(*home_, view) && !(await_receive(view) && holder_.take(*home_, view))) {
    if (is_revoked()) return Response::not_now(DropReason::peer_stuck);
    // Shared memory outruns any wire, so a datagram waits a while for a receiver that is only
    // behind.
    if (qp_.is_reliable() || !request_.patient || state_.overwhelmed || receives_->taken == 0) {
      state_.overwhelmed = true;
      return not_ready();
    }
    return Response::not_now(DropReason::no_receive);
  }
  state_.overwhelmed = false;

  if (uint32_t limit = receives_->limit.load(std::memory_order_relaxed);
      limit != 0 && receives_->posted - receives_->taken < limit &&
      receives_->limit.compare_exchange_strong(limit, 0)) {
    ++receives_->raised;
    raise_event(fabric_, home_->target(), receives_->async_events, IBV_EVENT_SRQ_LIMIT_REACHED);
  }
  if (!rule) return std::nullopt;
  if (rule->action == Action::delay) {
    return Response::not_now(DropReason::injected, rule->duration.value_or(Duration{}));
  }
  if (rule->action != Action::fail) return std::nullopt;
  const bool is_invalid =
      rule->status == IBV_WC_LOC_LEN_ERR || rule->status == IBV_WC_REM_INV_REQ_ERR;
  return fail_receive(rule->status,
                      is_invalid                              ? ResponseKind::invalid_request
                      : rule->status == IBV_WC_LOC_ACCESS_ERR ? ResponseKind::access_error
                                                              : ResponseKind::operational_error,
                      injected_by(*rule));
}

// What a rule does before the receive is taken.
Responder::Step Responder::obey(const ArmedRule& rule) {
  Reason reason = injected_by(rule);
  if (rule.action == Action::rnr) return not_ready(std::move(reason));
  if (rule.action == Action::fail && rule.status == IBV_WC_WR_FLUSH_ERR) {
    fail_with_event(fabric_, visit_.target(), qp_, IBV_EVENT_QP_FATAL, reason);
  } else if (is_general(rule.action)) {
    perform(visit_.accessor(), rule, {receive_point_->party(), visit_.target(), &qp_, Queue::recv});
  }
  if (!qp_.can_receive()) return Response::silent(DropReason::peer_in_error);
  return std::nullopt;
}

bool Responder::await_receive(const ReceiveView& view) {
  const Process& visitor = visit_.accessor();
  if (!request_.patient || state_.overwhelmed || visitor.is_oversubscribed()) return false;
  const Time give_up = os::monotonic_time() + kTimeInFlight;
  while (!view.has_receive()) {
    if (os::monotonic_time() > give_up) return false;
    for (int spin = 0; spin < 16; ++spin) os::relax();
  }
  return true;
}

Responder::Step Responder::find_receive_buffers(uint64_t offset, uint64_t length, Pieces& targets) {
  ReceiveWqe& wqe = ReceiveView(fabric_, *receives_).wqe(holder_.held().slot);
  const std::span sges(wqe.sges(), std::min<size_t>(wqe.sge_count, kMaxSges));
  uint64_t room = 0;
  for (const ibv_sge& sge : sges) room += sge.length;
  if (offset + length > room) [[unlikely]] {
    return receive_too_short(qp_.type == IBV_QPT_UD ? offset + length : request_.message_length,
                             room);
  }
  for (const ibv_sge sge : sges) {
    if (length == 0) break;
    if (offset >= sge.length) {
      offset -= sge.length;
      continue;
    }
    const Access access{hw::Key(sge.lkey), sge.addr + offset, std::min(length, sge.length - offset),
                        IBV_ACCESS_LOCAL_WRITE, receives_->pd};
    landing_ = key_entry(access.key);
    if (check(landing_, access) != Denial::none) [[unlikely]] {
      return fail_receive(behaviour().receive_key_status, ResponseKind::operational_error,
                          explain_denial(landing_, access));
    }
    careful_ = careful_ || landing_->kind == KeyKind::on_demand_region;
    targets.push_back(translate(fabric_, *landing_, access));
    length -= access.length;
    offset = 0;
  }
  return std::nullopt;
}

Response Responder::receive_too_short(uint64_t needed, uint64_t room) {
  count(Counter::resp_local_length_error);
  Reason reason{concat("the message needs ", counted(needed, "byte"),
                       qp_.type == IBV_QPT_UD ? " (40 of them for the GRH)" : "",
                       " and the receive has ", room, ", which is ", needed - room, " too few")};
  if (qp_.is_reliable()) {
    return fail_receive(behaviour().short_receive_status,
                        behaviour().short_receive_is_operational ? ResponseKind::operational_error
                                                                 : ResponseKind::invalid_request,
                        std::move(reason));
  }
  // An unreliable QP is unharmed, and keeps a receive of its own for the next message.
  explain(fabric_, visit_.target(), qp_, NoteKind::loss, "a message was dropped", reason);
  if (receives_->shared) complete_receive(behaviour().short_receive_status, 0);
  return drop(DropReason::receive_too_short);
}

Response Responder::fail_receive(ibv_wc_status status, ResponseKind nak, Reason reason) {
  if (is_revoked()) return Response::not_now(DropReason::peer_stuck);
  if (!enter_error(fabric_, visit_.target(), qp_))
    return Response::silent(DropReason::peer_in_error);
  count(Counter::resp_cqe_error);
  explain(fabric_, visit_.target(), qp_, NoteKind::failure,
          concat("a receive failed with ", name_in(kStatusNames, status)), reason);
  // There will be no resend, and a flush must not stand in for the real status.
  for (int tries = 0; tries < 100 && !complete_receive(status, 0) && !is_revoked(); ++tries) {
  }
  if (nak == ResponseKind::access_error && behaviour().responder_error_events) {
    raise_qp_event(fabric_, visit_.target(), qp_, IBV_EVENT_QP_ACCESS_ERR);
  }
  announce_error(fabric_, visit_.target(), qp_);
  if (!qp_.is_reliable()) return drop(DropReason::refused);
  reason.text = concat("the receive of the peer (", fabric_.process(visit_.target()).name.view(),
                       ", QP ", qp_.ordinal, ") failed: ", reason.text);
  return {.kind = nak, .psn = request_.psn, .reason = std::make_shared<Reason>(std::move(reason))};
}

// False if nothing was completed, and the receive is still held.
bool Responder::complete_receive(ibv_wc_status status, uint32_t length, PieceList riding,
                                 const iovec& target) {
  const bool is_datagram = qp_.type == IBV_QPT_UD;
  const hw::Cqe cqe{.key = holder_.held().slot,
                    .length = length,
                    .immediate = request_.immediate,
                    .local_qpn = qp_.qpn,
                    .source_qpn = request_.source,
                    .source_lid = lid_of(fabric_, request_.source_port),
                    .completions = 1,
                    .kind = hw::CqeKind::receive,
                    .status = static_cast<uint8_t>(status),
                    .opcode = request_.opcode,
                    .service_level = received_service_level(fabric_, request_, is_datagram),
                    .has_grh = is_datagram ? request_.path.global : behaviour().grh_flag_on_rc};
  CqWriter writer(fabric_, visit_.accessor().id(), home_->target(), *completions_);
  if (is_revoked()) return false;
  const bool has_place = writer.try_claim();
  // While we were stopped, another sender may have filled the CQ with this very receive.
  if (!has_place && is_revoked()) return false;
  const CqWriter::Room room = has_place ? CqWriter::Room::found : writer.claim();
  if (room == CqWriter::Room::overrun) {
    fail_with_event(fabric_, visit_.target(), qp_, IBV_EVENT_QP_FATAL, {"its CQ has overrun"});
  }
  if (room == CqWriter::Room::lost) holder_.give_up();
  if (room != CqWriter::Room::found) return room == CqWriter::Room::lost;

  CqEntry& entry = writer.entry();
  entry.cqe = cqe;
  entry.set_target(reinterpret_cast<uint64_t>(target.iov_base), target.iov_len);
  gather(riding, std::span(entry.payload).first(target.iov_len));
  log_event(fabric_, visit_.target(), qp_,
            {.kind = EventKind::cqe,
             .code = static_cast<uint8_t>(cqe.kind),
             .opcode = cqe.opcode,
             .status = cqe.status,
             .length = length,
             .offset = cqe.key,
             .count = 1});
  return holder_.publish(*home_, writer, request_.solicited || cqe.failed());
}

}  // namespace sv::sim
