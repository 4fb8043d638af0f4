#include "sim/transport/responder.h"

#include "sim/config/opcodes.h"
#include "sim/device/qp_errors.h"
#include "sim/faults/actions.h"
#include "sim/os/text.h"
#include "sim/process/events.h"

namespace sv::sim {

Response Responder::respond() {
  if (qp_.type == IBV_QPT_UD) {
    if (request_.qkey == qp_.qkey) return execute_send();
    count(Counter::qkey_violations);
    return Response::silent(DropReason::wrong_qkey);
  }
  if (!state_.established) [[unlikely]] {
    state_.established = true;
    if (qp_.current_state() == IBV_QPS_RTR && behaviour().comm_est_event) {
      raise_qp_event(fabric_, visit_.target(), qp_, IBV_EVENT_COMM_EST);
    }
  }
  if (request_.psn != state_.expected_psn) [[unlikely]] {
    if (Step end = check_sequence()) return *end;
  }
  state_.nak_sent = false;
  if (Step end = check_request()) return *end;
  return execute();
}

// The PSN is not the one expected.
Responder::Step Responder::check_sequence() {
  if (!qp_.is_reliable()) {
    // UC gives up the message under way, and goes on with the next that starts.
    state_.in_message = false;
    if (request_.first) return std::nullopt;
    count(Counter::out_of_sequence);
    return Response::silent(DropReason::out_of_sequence);
  }
  if (request_.psn.before(state_.expected_psn)) return repeat();
  count(Counter::out_of_sequence);
  if (std::exchange(state_.nak_sent, true)) return Response::silent(DropReason::out_of_sequence);
  return Response{.kind = ResponseKind::sequence_nak, .psn = state_.expected_psn};
}

// A duplicate is answered, but only a READ is carried out again.
Response Responder::repeat() {
  count(Counter::duplicate_request);
  const Transfer transfer = info(request_.opcode).transfer;
  if (transfer == Transfer::read) {
    if (Step end = find_shared_queue()) return *end;
    return execute_read();
  }
  if (transfer != Transfer::atomic) {
    return {.kind = ResponseKind::ack, .psn = state_.expected_psn.previous()};
  }
  for (const AtomicResult& result : state_.results) {
    if (!result.valid || result.psn != request_.psn) continue;
    return {.kind = ResponseKind::atomic_result, .psn = result.psn, .original = result.original};
  }
  // The requester has long had this answer, or it could not have sent so many since.
  return Response::silent(DropReason::out_of_sequence);
}

Responder::Step Responder::check_request() {
  const OpcodeInfo& opcode = info(request_.opcode);
  const auto invalid = [&](const auto&... parts) {
    return refuse(ResponseKind::invalid_request, {concat(parts...)});
  };
  if (request_.first == state_.in_message) [[unlikely]] {
    if (qp_.is_reliable()) return invalid("its packets come in the middle of another message");
    if (!request_.first) return Response::silent(DropReason::out_of_sequence);
  }
  if (request_.first) state_.received = 0;
  if (request_.mtu != qp_.mtu && request_.message_length > std::min(request_.mtu, qp_.mtu))
      [[unlikely]] {
    return invalid("the sender's path_mtu is ", request_.mtu, " and the receiver's ", qp_.mtu);
  }
  if (Step end = find_shared_queue()) return end;
  if (request_.refusal != nullptr) [[unlikely]]
    return refuse_by_rule();
  if ((qp_.access & opcode.remote_access) != opcode.remote_access) {
    return invalid("the target QP's qp_access_flags do not allow ", opcode.name);
  }
  if (opcode.fetches() && request_.fetches_in_flight > qp_.max_dest_rd_atomic) {
    return invalid("it makes ", request_.fetches_in_flight,
                   " READs and atomics in flight, and the target's max_dest_rd_atomic is ",
                   qp_.max_dest_rd_atomic.load());
  }
  return std::nullopt;
}

Responder::Step Responder::find_shared_queue() {
  if (qp_.type != IBV_QPT_XRC_RECV) return std::nullopt;
  const hw::Qpn number(request_.srq_number);
  const NumberBlock block = block_of(fabric_, number);
  ReceiveQueueContext* srq = nullptr;
  if (block.owner) {
    home_ = &srq_visit_.emplace(visit_.accessor(), block.owner);
    if (!*home_ && home_->target_is_alive()) return Response::not_now(DropReason::peer_stuck);
    if (*home_) srq = look_up<ReceiveQueueContext>(fabric_, block, number, Numbered::srq);
    if (*home_ && home_->is_revoked()) return Response::not_now(DropReason::peer_stuck);
  }
  if (srq == nullptr || srq->xrcd != qp_.xrcd) {
    if (!fabric_.is_alive(visit_.target())) return Response::silent(DropReason::peer_dead);
    return refuse(ResponseKind::invalid_request, {concat("SRQ number ", Hex{number.value()},
                                                         " is not in the target's XRC domain")});
  }
  if (holder_.held().stage == HeldReceive::Stage::none) state_.xrc_srq = number;
  receives_ = srq;
  completions_ = &srq->completions;
  pd_ = srq->pd;
  return std::nullopt;
}

Response Responder::execute() {
  switch (info(request_.opcode).transfer) {
    case Transfer::send:
      return execute_send();
    case Transfer::write:
      return execute_write();
    case Transfer::atomic:
      return execute_atomic();
    default:
      Response response = execute_read();
      return response.kind == ResponseKind::read_data ? accept(std::move(response)) : response;
  }
}

Response Responder::accept(Response response) {
  if (!holds_lock(visit_, state_)) return response;
  const Transfer transfer = info(request_.opcode).transfer;
  state_.expected_psn = request_.psn + request_.packets;
  state_.in_message = !request_.last;
  state_.received += request_.length;
  if (transfer == Transfer::read) {
    state_.traffic.add(Counter::port_rcv_packets, 1);
    state_.traffic.add(Counter::rx_read_requests, 1);
    state_.traffic.add(Counter::port_xmit_packets, request_.packets);
    state_.traffic.add(Counter::port_xmit_data, request_.length);
    return response;
  }
  state_.traffic.add(Counter::port_rcv_packets, request_.packets);
  state_.traffic.add(Counter::port_rcv_data, request_.length);
  if (transfer == Transfer::atomic) state_.traffic.add(Counter::rx_atomic_requests, 1);
  if (transfer == Transfer::write && request_.last)
    state_.traffic.add(Counter::rx_write_requests, 1);
  return response;
}

Response Responder::ack() const {
  if (!request_.wants_ack) return {};
  return {.kind = ResponseKind::ack, .psn = request_.last_psn()};
}

Response Responder::drop(DropReason why) {
  state_.in_message = false;
  return Response::silent(why);
}

// For an error that no receive's completion reports: an event does.
Response Responder::refuse(ResponseKind nak, Reason reason) {
  // The owner has moved on, and may have ended the key after the QP.
  if (is_revoked()) return Response::not_now(DropReason::peer_stuck);
  const std::string what = concat("an incoming ", info(request_.opcode).name, " was refused");
  if (!qp_.is_reliable()) {
    explain(fabric_, visit_.target(), qp_, NoteKind::loss, what, reason);
    return drop(DropReason::refused);
  }
  if (nak == ResponseKind::access_error) count(Counter::resp_remote_access_errors);
  if (enter_error(fabric_, visit_.target(), qp_)) {
    if (behaviour().responder_error_events) {
      raise_qp_event(fabric_, visit_.target(), qp_,
                     nak == ResponseKind::access_error      ? IBV_EVENT_QP_ACCESS_ERR
                     : nak == ResponseKind::invalid_request ? IBV_EVENT_QP_REQ_ERR
                                                            : IBV_EVENT_QP_FATAL);
    }
    announce_error(fabric_, visit_.target(), qp_);
  }
  reason.text = concat("the peer (", fabric_.process(visit_.target()).name.view(), ", QP ",
                       qp_.ordinal, ") refused it and went to ERR: ", reason.text);
  return {.kind = nak, .psn = request_.psn, .reason = std::make_shared<Reason>(std::move(reason))};
}

Response Responder::refuse_by_rule() {
  Reason reason = injected_by(*request_.refusal);
  switch (request_.refusal->status) {
    case IBV_WC_RNR_RETRY_EXC_ERR:
      return not_ready(std::move(reason));
    case IBV_WC_REM_ACCESS_ERR:
      return deny_access(std::move(reason));
    case IBV_WC_REM_INV_REQ_ERR:
      return refuse(ResponseKind::invalid_request, std::move(reason));
    default:
      return refuse(ResponseKind::operational_error, std::move(reason));
  }
}

Response Responder::not_ready(Reason reason) {
  count(Counter::out_of_buffer);
  if (!qp_.is_reliable())
    return drop(reason.injected ? DropReason::injected : DropReason::no_receive);
  state_.nak_sent = true;
  return {.kind = ResponseKind::rnr_nak,
          .rnr_timer = qp_.min_rnr_timer,
          .psn = request_.psn,
          .reason = reason.injected ? std::make_shared<Reason>(std::move(reason)) : nullptr};
}

}  // namespace sv::sim
