// Taking a receive, filling it and completing it.
#include "sim/config/names.h"
#include "sim/device/qp_errors.h"
#include "sim/fabric/addresses.h"
#include "sim/faults/actions.h"
#include "sim/ib/network_headers.h"
#include "sim/log/allowances.h"
#include "sim/log/event_log.h"
#include "sim/net/ingress.h"
#include "sim/os/text.h"
#include "sim/process/events.h"

namespace sv::sim::net {
namespace {

using ib::Syndrome;
using transport::busy;
using transport::Hitch;
using transport::nak;

// About the time that a packet spends on a real wire, in which a receive may yet be posted.
constexpr Duration kTimeInFlight = std::chrono::microseconds(20);

bool is_over_udp(const Fabric& fabric, const Envelope& envelope) {
  return is_roce_v2(fabric, envelope.source_port, envelope.path.source_gid_index);
}

// RoCE carries no service level, and for a datagram mlx5 gives the kind of packet in its place,
// which is how UCX knows where in the GRH to look.
uint8_t service_level(const Fabric& fabric, const Envelope& envelope, bool is_datagram) {
  constexpr uint8_t kUdpOverIpv6 = 0x9;
  constexpr uint8_t kUdpOverIpv4 = 0xa;
  if (is_datagram && is_over_udp(fabric, envelope))
    return is_ipv4(envelope.path.gid) ? kUdpOverIpv4 : kUdpOverIpv6;
  return envelope.path.service_level & 0xf;
}

bool spin_for_receive(const ReceiveView& view) {
  const Time give_up = os::monotonic_time() + kTimeInFlight;
  while (!view.has_receive()) {
    if (os::monotonic_time() > give_up) return false;
    for (int spin = 0; spin < 16; ++spin) os::relax();
  }
  return true;
}

}  // namespace

Hitch Ingress::take_receive(uint64_t& room) {
  if (Hitch hitch = hold_receive()) [[unlikely]] {
    if (hitch->syndrome != Syndrome::rnr_nak || !fabric_.device(qp_.port.device).is_iwarp())
      return hitch;
    if (!hitch->reason.injected) hitch->reason.text = "no receive was posted";
    hitch->reason.text += ", and iWARP has no RNR retry";
    return nak(Syndrome::remote_operational_error, std::move(hitch->reason));
  }
  ReceiveWqe& wqe = ReceiveView(fabric_, *receives_).wqe(holder_.held().slot);
  receive_.emplace(wqe.sges(), std::min<size_t>(wqe.sge_count, kMaxSges));
  for (const ibv_sge& sge : *receive_) room += sge.length;
  return nullptr;
}

Hitch Ingress::hold_receive() {
  if (receives_ == nullptr) return nak(Syndrome::rnr_nak, {});
  if (holder_.settle(receive_home())) {
    // Otherwise a sender that has lost the lock is yet to find that out.
    return holder_.held().stage() == HeldReceive::Stage::filling ? nullptr : busy();
  }
  const ReceiveView view(fabric_, *receives_);
  Firing rule;
  if (receive_point_ != nullptr && view.has_receive()) [[unlikely]] {
    rule = receive_point_->decide({.opcode = envelope_.opcode, .length = envelope_.message_length},
                                  context_.rule_counts);
    if (Hitch hitch = rule ? obey_before_taking(*rule) : nullptr) return hitch;
  }
  if (!holder_.take(*home_, view)) [[unlikely]] {
    if (Hitch hitch = await_receive(view)) return hitch;
  }
  context_.overwhelmed = false;
  if (std::exchange(context_.kept_waiting, false)) [[unlikely]] {
    note_rescue(fabric_, access_.target(), qp_.ordinal, Allowance::late_receive,
                concat("a message came to QP ", qp_.ordinal, " (", name_in(kQpTypeNames, qp_.type),
                       ") before its receive was posted, and an adapter would have lost it"));
  }

  if (uint32_t limit = receives_->limit.load(std::memory_order_relaxed);
      limit != 0 && receives_->posted - receives_->taken < limit &&
      receives_->limit.compare_exchange_strong(limit, 0)) {
    ++receives_->raised;
    raise_event(fabric_, home_->target(), receives_->async_events, IBV_EVENT_SRQ_LIMIT_REACHED);
  }
  return rule ? obey_after_taking(*rule) : nullptr;
}

// Null if one has come after all, and is held.
Hitch Ingress::await_receive(const ReceiveView& view) {
  const bool is_datagram = !qp_.is_reliable();
  const bool may_wait =
      envelope_.patient && !context_.overwhelmed &&
      (!is_datagram || fabric_.device(qp_.port.device).allows(Allowance::late_receive));
  context_.kept_waiting = may_wait && is_datagram;
  if (may_wait && !access_.accessor().is_oversubscribed() && spin_for_receive(view) &&
      holder_.take(*home_, view)) {
    return nullptr;
  }
  if (is_revoked()) return busy();
  // Only for a receiver that has fallen behind, not for one that has never had a receive.
  if (context_.kept_waiting && receives_->taken != 0) return busy(DropReason::no_receive);
  context_.kept_waiting = false;
  context_.overwhelmed = true;
  return nak(Syndrome::rnr_nak, {});
}

Hitch Ingress::obey_before_taking(const ArmedRule& rule) {
  if (rule.action == Action::rnr) return nak(Syndrome::rnr_nak, injected_by(rule));
  if (rule.action == Action::fail && rule.status == IBV_WC_WR_FLUSH_ERR) {
    fail_with_event(fabric_, access_.target(), qp_, IBV_EVENT_QP_FATAL, injected_by(rule));
  } else if (is_general(rule.action)) {
    perform(access_.accessor(), rule,
            {receive_point_->party(), access_.target(), &qp_, Queue::recv});
  }
  return qp_.can_receive() ? nullptr : transport::gone();
}

Hitch Ingress::obey_after_taking(const ArmedRule& rule) {
  if (rule.action == Action::delay) {
    reply_.pause = rule.duration.value_or(Duration{});
    return busy(DropReason::injected);
  }
  if (rule.action != Action::fail) return nullptr;
  receive_.emplace();
  const bool is_invalid =
      rule.status == IBV_WC_LOC_LEN_ERR || rule.status == IBV_WC_REM_INV_REQ_ERR;
  return nak(is_invalid                             ? Syndrome::invalid_request
             : rule.status == IBV_WC_LOC_ACCESS_ERR ? Syndrome::remote_access_error
                                                    : Syndrome::remote_operational_error,
             injected_by(rule), rule.status);
}

Hitch Ingress::scatter(uint32_t start) {
  uint64_t offset = start;
  uint64_t length = request_.length;
  PieceList data = request_.payload;
  ibv_grh header;
  Pieces with_header;
  if (qp_.type == IBV_QPT_UD && (envelope_.path.global || behaviour().poison_undefined)) {
    std::memset(&header, std::to_integer<int>(kPoisonByte), sizeof header);
    if (envelope_.path.global) {
      const auto source = envelope_.remote_source ? as_gid(*envelope_.remote_source)
                                                  : gid_of(fabric_, envelope_.source_port,
                                                           envelope_.path.source_gid_index);
      header = ib::make_grh(request_, source.value_or(ibv_gid{}), envelope_.path,
                            is_over_udp(fabric_, envelope_));
    }
    with_header.push_back(piece(&header, sizeof header));
    with_header.insert(with_header.end(), data.begin(), data.end());
    data = list(with_header);
    length += std::exchange(offset, 0);
  }
  Pieces targets;
  for (const ibv_sge sge : *receive_) {
    if (length == 0) break;
    if (offset >= sge.length) {
      offset -= sge.length;
      continue;
    }
    const Access access{hw::Key(sge.lkey), sge.addr + offset, std::min(length, sge.length - offset),
                        IBV_ACCESS_LOCAL_WRITE, receives_->pd};
    region_ = key_entry(access.key);
    if (check(region_, access) != Denial::none) [[unlikely]] {
      return nak(Syndrome::remote_operational_error, explain_denial(region_, access),
                 behaviour().receive_key_status);
    }
    careful_ = careful_ || region_->kind == KeyKind::on_demand_region;
    targets.push_back(translate(fabric_, *region_, access));
    length -= access.length;
    offset = 0;
  }
  if (targets.empty()) return nullptr;
  if (!request_.has(ib::kOnly) || targets.size() != 1 || targets[0].iov_base == nullptr ||
      careful_ || envelope_.careful || !room_.reserve(fabric_, *completions_, targets[0].iov_len)) {
    return land(data, list(targets));
  }
  if (!region_->scattered.load(std::memory_order_relaxed)) region_->scattered = true;
  in_cqe_ = targets[0];
  gather(data, std::span(cqe_payload_).first(in_cqe_.iov_len));
  return nullptr;
}

Hitch Ingress::complete_receive(uint32_t length) {
  if (!write_cqe(IBV_WC_SUCCESS, length)) return busy();
  if (context_.invalidated && owns_state()) context_.invalidated.reset();
  return nullptr;
}

Hitch Ingress::fail_receive(transport::Obstacle& cause) {
  const ibv_wc_status status = *cause.receive_status;
  if (is_revoked()) return busy();
  if (!sim::enter_error(fabric_, access_.target(), qp_)) return transport::gone();
  count(Counter::resp_cqe_error, 1);
  explain(fabric_, access_.target(), qp_, NoteKind::failure,
          concat("a receive failed with ", name_in(kStatusNames, status)), cause.reason);
  in_cqe_ = {};
  // There will be no resend, and a flush must not stand in for the real status.
  for (int tries = 0; tries < 100 && !write_cqe(status, 0) && !is_revoked(); ++tries) {
  }
  if (cause.syndrome == Syndrome::remote_access_error && behaviour().responder_error_events)
    raise_qp_event(fabric_, access_.target(), qp_, IBV_EVENT_QP_ACCESS_ERR);
  announce_error(fabric_, access_.target(), qp_);
  cause.reason.text = concat("the receive of ", peer_name(), " failed: ", cause.reason.text);
  return nullptr;
}

// False if nothing was completed, and the receive is still held.
bool Ingress::write_cqe(ibv_wc_status status, uint32_t length) {
  const bool is_datagram = qp_.type == IBV_QPT_UD;
  const hw::Cqe cqe{.key = holder_.held().slot,
                    .length = length,
                    .immediate = request_.immediate,
                    .local_qpn = qp_.qpn,
                    .source_qpn = is_datagram ? request_.deth.source : qp_.peer,
                    .source_lid = lid_of(fabric_, envelope_.source_port),
                    .completions = 1,
                    .kind = hw::CqeKind::receive,
                    .status = static_cast<uint8_t>(status),
                    .opcode = request_.opcode(),
                    .service_level = service_level(fabric_, envelope_, is_datagram),
                    .has_grh = is_datagram ? envelope_.path.global : behaviour().grh_flag_on_rc};
  CqWriter writer(fabric_, access_.accessor().id(), home_->target(), *completions_);
  if (is_revoked()) return false;
  const bool has_place = writer.try_claim() || writer.claim_spare_slot();
  // While we were stopped, another sender may have filled the CQ with this very receive.
  if (!has_place && is_revoked()) return false;
  const CqWriter::Room room = has_place ? CqWriter::Room::found : writer.find_no_room();
  if (room == CqWriter::Room::overrun) {
    fail_with_event(fabric_, access_.target(), qp_, IBV_EVENT_QP_FATAL, {"its CQ has overrun"});
  }
  if (room == CqWriter::Room::lost) holder_.give_up();
  if (room != CqWriter::Room::found) return room == CqWriter::Room::lost;

  CqEntry& entry = writer.entry();
  entry.cqe = cqe;
  room_.fill(entry, reinterpret_cast<uint64_t>(in_cqe_.iov_base), cqe_payload_.data(),
             in_cqe_.iov_len);
  log_event(fabric_, access_.target(), qp_,
            {.kind = EventKind::cqe,
             .code = static_cast<uint8_t>(cqe.kind),
             .opcode = cqe.opcode,
             .status = cqe.status,
             .length = length,
             .offset = cqe.key,
             .count = 1});
  if (!holder_.publish(*home_, writer, request_.bth.solicited || cqe.failed())) return false;
  if (in_cqe_.iov_len != 0) room_.hand_over();
  return true;
}

}  // namespace sv::sim::net
