#include "sim/net/ingress.h"

#include "sim/device/qp_errors.h"
#include "sim/fabric/directory.h"
#include "sim/faults/actions.h"
#include "sim/log/freedoms.h"
#include "sim/memory/key_table.h"
#include "sim/memory/unmapped.h"
#include "sim/os/hash.h"
#include "sim/os/text.h"
#include "sim/process/events.h"

namespace sv::sim::net {
namespace {

using ib::Syndrome;
using transport::busy;
using transport::Hitch;
using transport::nak;
using Way = PeerMemory::Way;

// Makes each atomic atomic with respect to every other on the fabric. It is chosen by the offset in
// the page, which is the same for every mapping of one word.
std::atomic<uint64_t>& lock_of(const Fabric& fabric, const iovec& word) {
  auto& locks = fabric.header().atomic_locks;
  return locks[reinterpret_cast<uint64_t>(word.iov_base) / ib::kAtomicBytes % locks.size()];
}

}  // namespace

void Ingress::deliver() {
  transport::Responder responder(
      context_.state,
      {ib::service_of(qp_.type), qp_.min_rnr_timer, qp_.max_dest_rd_atomic, qp_.peer,
       std::max(qp_.mtu, bytes_of(IBV_MTU_256)), qp_.access, qp_.qkey},
      behaviour(), *this, request_, reply_, {request_.mtu, envelope_.message_length});
  envelope_.execution == Execution::resume ? responder.resume() : responder.receive();
}

Hitch Ingress::select_srq(uint32_t srq_number) {
  const hw::Qpn number(srq_number);
  const NumberBlock block = block_of(fabric_, number);
  ReceiveQueueContext* srq = nullptr;
  if (block.owner) {
    home_ = &srq_access_.emplace(access_.accessor(), block.owner);
    if (!*home_ && home_->target_is_alive()) return busy();
    if (*home_) srq = look_up<ReceiveQueueContext>(fabric_, block, number, Numbered::srq);
    if (*home_ && home_->is_revoked()) return busy();
  }
  if (srq == nullptr || srq->xrcd != qp_.xrcd) {
    if (!fabric_.is_alive(access_.target())) return transport::gone(DropReason::peer_dead);
    return nak(Syndrome::invalid_request,
               {concat("SRQ number ", Hex{number.value()}, " is not in the target's XRC domain")});
  }
  if (holder_.held().stage() == HeldReceive::Stage::none) context_.xrc_srq = number;
  receives_ = srq;
  completions_ = &srq->completions;
  pd_ = srq->pd;
  return nullptr;
}

Hitch Ingress::admit() {
  if (envelope_.refusal == nullptr) [[likely]]
    return nullptr;
  const ibv_wc_status status = envelope_.refusal->status;
  return nak(status == IBV_WC_RNR_RETRY_EXC_ERR ? Syndrome::rnr_nak
             : status == IBV_WC_REM_ACCESS_ERR  ? Syndrome::remote_access_error
             : status == IBV_WC_REM_INV_REQ_ERR ? Syndrome::invalid_request
                                                : Syndrome::remote_operational_error,
             injected_by(*envelope_.refusal));
}

bool Ingress::defers() {
  if (envelope_.execution == Execution::now) [[likely]]
    return false;
  reply_.is_relaxed = is_relaxed();
  return envelope_.execution != Execution::defer_if_relaxed || reply_.is_relaxed;
}

Hitch Ingress::open(const ib::Reth& range, uint32_t right) {
  const Access access{range.key, range.address, range.length, right, pd_, qp_.qpn};
  region_ = key_entry(range.key);
  if (check(region_, access) != Denial::none) [[unlikely]]
    return nak(Syndrome::remote_access_error, explain_denial(region_, access));
  careful_ = region_->kind == KeyKind::on_demand_region || region_->is_window();
  range_ = translate(fabric_, *region_, access);
  return nullptr;
}

Hitch Ingress::write(uint32_t offset) {
  const iovec target = part(range_, offset, request_.length);
  if (request_.bth.operation != ib::Operation::atomic_write)
    return land(request_.payload, {&target, 1});
  const SharedLock lock(*home_, lock_of(fabric_, target));
  return lock ? copy(Way::to_target_at_once, request_.payload, {&target, 1}) : busy();
}

Hitch Ingress::read(PieceList& payload) {
  payload = envelope_.landing;
  return copy(Way::from_target, payload, {&range_, 1});
}

Hitch Ingress::apply_atomic(uint64_t& original) {
  const SharedLock lock(*home_, lock_of(fabric_, range_));
  if (!lock) return busy();
  careful_ = true;  // a plain store could not be revoked
  uint64_t value = 0;
  const iovec word = piece(&value, sizeof value);
  if (Hitch hitch = copy(Way::from_target, {&word, 1}, {&range_, 1})) return hitch;
  original = value;
  if (request_.bth.operation == ib::Operation::fetch_add) {
    value += request_.atomic.swap_or_add;
  } else if (value == request_.atomic.compare) {
    value = request_.atomic.swap_or_add;
  }
  return value == original ? nullptr : copy(Way::to_target_at_once, {&word, 1}, {&range_, 1});
}

// Out of order, the last cache line lands first, and a reader is given a moment to see it. That
// takes long, so after a QP's first messages it is done for one in many.
Hitch Ingress::land(PieceList payload, PieceList targets) {
  constexpr Duration kLead = std::chrono::microseconds(50);
  constexpr uint32_t kFirstMessages = 256;
  constexpr uint32_t kOneIn = 64;
  const Behaviour& sender = fabric_.behaviour(envelope_.source_port.device);
  const auto freedom = sender.relaxed_ordering && is_relaxed() ? &Behaviour::relaxed_ordering
                                                               : &Behaviour::bytes_out_of_order;
  if (!(sender.*freedom) || (context_.state.msn >= kFirstMessages &&
                             mix(request_.bth.psn.value()) % kOneIn != 0)) [[likely]] {
    return copy(Way::to_target, payload, targets);
  }
  const iovec& last = targets.back();
  const size_t tail = std::min(
      last.iov_len, (reinterpret_cast<size_t>(last.iov_base) + last.iov_len - 1) % kCacheLine + 1);
  size_t head = 0;
  for (const iovec& target : targets) head += target.iov_len;
  head -= tail;
  const auto land_part = [&](size_t offset, size_t length) {
    Pieces from;
    Pieces to;
    slice(payload, offset, length, from);
    slice(targets, offset, length, to);
    return copy(Way::to_target, list(from), list(to));
  };
  if (Hitch hitch = land_part(head, tail); hitch || head == 0) return hitch;
  note_freedom(fabric_, access_.target(), qp_.ordinal, freedom,
               concat("the end of a message to QP ", qp_.ordinal, " landed before the rest"));
  os::sleep_for(kLead);
  return land_part(0, head);
}

Hitch Ingress::copy(Way way, PieceList local, PieceList targets) {
  const bool careful = careful_ || envelope_.careful || fabric_.records(Recording::checks);
  const Copied copied = access_.accessor().peers().copy(*home_, way, local, targets, careful);
  if (copied == Copied::all) [[likely]]
    return nullptr;
  reply_.local_fault = copied == Copied::local_fault;
  if (copied != Copied::remote_fault) return busy();
  Reason reason{concat("the memory at ", Hex{reinterpret_cast<uint64_t>(targets[0].iov_base)},
                       " is registered, but not mapped with the rights that this needs")};
  if (region_ != nullptr) reason.related[0] = {{"region registered"}, region_->registered_at};
  if (!careful_) report_unmapped(fabric_, home_->target(), qp_.ordinal, reason);
  if (info(request_.opcode()).transfer != Transfer::send)
    return nak(Syndrome::remote_access_error, std::move(reason));
  return nak(Syndrome::remote_operational_error, std::move(reason), behaviour().receive_key_status);
}

Hitch Ingress::invalidate(hw::Key key) {
  auto refusal = invalidate_window(key_entry(key), key, pd_, qp_.qpn);
  // A message that could not be completed comes again, and has ended its window already.
  if (refusal && context_.invalidated != key.value())
    return nak(Syndrome::remote_access_error, std::move(*refusal), IBV_WC_MW_BIND_ERR);
  if (owns_state()) context_.invalidated = key.value();
  return nullptr;
}

Hitch Ingress::enter_error(transport::Obstacle& cause) {
  // The owner has moved on, and may have ended the key after the QP.
  if (is_revoked()) return busy();
  const bool is_access_error = cause.syndrome == Syndrome::remote_access_error;
  if (is_access_error &&
      cause.receive_status.value_or(IBV_WC_LOC_ACCESS_ERR) == IBV_WC_LOC_ACCESS_ERR)
    count(Counter::resp_remote_access_errors, 1);
  if (cause.receive_status && receives_ != nullptr &&
      (receive_ || holder_.settle(receive_home()) ||
       holder_.take(*home_, ReceiveView(fabric_, *receives_)))) {
    return fail_receive(cause);
  }
  if (is_revoked()) return busy();
  // No completion reports it, so an event does.
  if (sim::enter_error(fabric_, access_.target(), qp_)) {
    if (behaviour().responder_error_events) {
      raise_qp_event(fabric_, access_.target(), qp_,
                     is_access_error                               ? IBV_EVENT_QP_ACCESS_ERR
                     : cause.syndrome == Syndrome::invalid_request ? IBV_EVENT_QP_REQ_ERR
                                                                   : IBV_EVENT_QP_FATAL);
    }
    announce_error(fabric_, access_.target(), qp_);
  }
  cause.reason.text = concat(peer_name(), " refused it and went to ERR: ", cause.reason.text);
  return nullptr;
}

// The QP keeps a receive of its own for the next message, and fails a shared one.
Hitch Ingress::lose(const transport::Obstacle& cause) {
  if (is_revoked()) return busy();
  explain(fabric_, access_.target(), qp_, NoteKind::loss,
          cause.receive_status
              ? "a message was dropped"
              : concat("an incoming ", info(envelope_.opcode).name, " was refused"),
          cause.reason);
  if (cause.receive_status && receives_->shared) write_cqe(*cause.receive_status, 0);
  return nullptr;
}

void Ingress::note_established() {
  qp_.held_back = HeldBack::nothing;
  if (qp_.current_state() == IBV_QPS_RTR && behaviour().comm_est_event)
    raise_qp_event(fabric_, access_.target(), qp_, IBV_EVENT_COMM_EST);
}

void Ingress::count(Counter counter, uint64_t amount) {
  sim::count(fabric_, qp_.port, context_.traffic, counter, amount);
}

std::string Ingress::peer_name() const {
  return concat("the peer (", fabric_.process(access_.target()).name.view(), ", QP ", qp_.ordinal,
                ")");
}

}  // namespace sv::sim::net
