#include "sim/transport/responder.h"

#include <utility>

#include "sim/os/text.h"

namespace sv::sim::transport {

using ib::Operation;
using ib::Syndrome;

Hitch nak(Syndrome syndrome, Reason reason, std::optional<ibv_wc_status> receive_status) {
  return std::make_unique<Obstacle>(Obstacle{
      .syndrome = syndrome, .receive_status = receive_status, .reason = std::move(reason)});
}
Hitch busy(DropReason why) {
  return std::make_unique<Obstacle>(Obstacle{.kind = Obstacle::Kind::busy, .why = why});
}
Hitch gone(DropReason why) {
  return std::make_unique<Obstacle>(Obstacle{.kind = Obstacle::Kind::gone, .why = why});
}

void Responder::receive() { run(is_datagram() ? State::check_qkey : State::check_psn); }

void Responder::resume() {
  pass_ = Pass::resumed;
  run(State::select_srq);
  if (opcode_.fetches() && !outcome_.busy && state_.unanswered != 0) --state_.unanswered;
}

void Responder::run(State state) {
  while (state != State::done) {
    // clang-format off
    switch (state) {
      case State::check_qkey:      state = check_qkey();      break;
      case State::check_psn:       state = check_psn();       break;
      case State::duplicate:       state = duplicate();       break;
      case State::check_sequence:  state = check_sequence();  break;
      case State::check_length:    state = check_length();    break;
      case State::select_srq:      state = select_srq();      break;
      case State::check_operation: state = check_operation(); break;
      case State::check_rkey:      state = check_rkey();      break;
      case State::take_receive:    state = take_receive();    break;
      case State::execute:         state = execute();         break;
      case State::complete:        state = complete();        break;
      case State::advance:         state = advance();         break;
      case State::respond:         state = respond();         break;
      case State::done:                                       break;
    }
    // clang-format on
  }
}

template <class... Words>
Responder::State Responder::invalid(const Words&... words) {
  return fail(*nak(Syndrome::invalid_request, {concat(words...)}));
}

inline Responder::State Responder::check_qkey() {
  if (request_.deth.qkey == qp_.qkey) return State::take_receive;
  device_.count(Counter::qkey_violations, 1);
  return drop(DropReason::wrong_qkey);
}

inline Responder::State Responder::check_psn() {
  if (!std::exchange(state_.established, true)) device_.note_established();
  if (request_.bth.psn != state_.expected_psn) [[unlikely]] {
    if (is_reliable() && request_.bth.psn.before(state_.expected_psn)) return State::duplicate;
    // UC gives up the message under way, and goes on with the next that starts.
    if (!is_reliable()) state_.in_message = false;
    if (is_reliable() || !request_.has(ib::kFirst)) {
      device_.count(Counter::out_of_sequence, 1);
      if (!is_reliable() || std::exchange(state_.nak_sent, true))
        return drop(DropReason::out_of_sequence);
      answer(Operation::acknowledge, state_.expected_psn, Syndrome::psn_sequence_error);
      return State::done;
    }
  }
  state_.nak_sent = false;
  return State::check_sequence;
}

// A duplicate is answered, but only a READ is carried out again (rxe_resp.c, duplicate_request).
Responder::State Responder::duplicate() {
  pass_ = Pass::duplicate;
  device_.count(Counter::duplicate_request, 1);
  if (opcode_.transfer == Transfer::read) return State::select_srq;
  if (opcode_.transfer != Transfer::atomic) {
    answer(Operation::acknowledge, state_.expected_psn.previous());
    return State::done;
  }
  const std::span<AtomicResult> results = device_.atomic_results();
  for (const AtomicResult& result :
       results.first(std::min<size_t>(state_.atomics, results.size()))) {
    if (result.psn != request_.bth.psn) continue;
    original_ = result.original;
    return State::respond;
  }
  // The requester has long had this answer, or it could not have sent so many since.
  return drop(DropReason::out_of_sequence);
}

inline Responder::State Responder::check_sequence() {
  const bool continues = state_.in_message && state_.transfer == opcode_.transfer;
  if (request_.has(ib::kFirst) ? !state_.in_message : continues) return State::check_length;
  if (is_reliable()) return invalid("its packets come in the middle of another message");
  return request_.has(ib::kFirst) ? State::check_length
                                  : abandon_message(DropReason::out_of_sequence);
}

// Every packet but a message's last is exactly one path MTU.
inline Responder::State Responder::check_length() {
  const uint32_t longest = request_.longest();
  if (request_.has(ib::kLast) && request_.count == 1 ? longest > qp_.mtu : longest != qp_.mtu)
      [[unlikely]] {
    return invalid("the sender's path_mtu is ", std::max(hints_.mtu, longest),
                   " and the receiver's ", qp_.mtu);
  }
  return State::select_srq;
}

inline Responder::State Responder::select_srq() {
  const State next = pass_ == Pass::first ? State::check_operation : State::check_rkey;
  if (qp_.service != ib::Service::xrc) return next;
  return unless(device_.select_srq(request_.xrc_srq), next);
}

inline Responder::State Responder::check_operation() {
  if (const Hitch hitch = device_.admit()) return fail(*hitch);
  if (opcode_.transfer == Transfer::send) return State::take_receive;
  if ((qp_.access & opcode_.remote_access) != opcode_.remote_access)
    return invalid("the target QP's qp_access_flags do not allow ", opcode_.name);
  if (opcode_.fetches() && state_.unanswered >= qp_.max_dest_rd_atomic) {
    return invalid("it makes ", state_.unanswered + 1,
                   " READs and atomics in flight, and the target's max_dest_rd_atomic is ",
                   qp_.max_dest_rd_atomic);
  }
  if (request_.has(ib::kAtomicEth) || request_.bth.operation == Operation::atomic_write) {
    if (reth().address % ib::kAtomicBytes != 0)
      return invalid("its address, ", Hex{reth().address}, ", is not a multiple of 8");
    if (reth().length != ib::kAtomicBytes) return invalid("its length is not 8");
  }
  if (const uint64_t end = uint64_t{offset()} + request_.length;
      opcode_.transfer == Transfer::write &&
      (request_.has(ib::kLast) ? end != reth().length : end > reth().length)) {
    return invalid("it carries ", end, " bytes, and announced ", reth().length);
  }
  return State::check_rkey;
}

inline Responder::State Responder::check_rkey() {
  // The key of an empty transfer is not checked (IBA C9-88).
  if (reth().length != 0) {
    if (const Hitch hitch = device_.open(reth(), opcode_.remote_access)) return fail(*hitch);
  }
  if (opcode_.takes_receive) return State::take_receive;
  outcome_.deferred =
      pass_ == Pass::first && is_reliable() && request_.has(ib::kOnly) && device_.defers();
  return outcome_.deferred ? State::advance : State::execute;
}

inline Responder::State Responder::take_receive() {
  uint64_t room = 0;
  if (const Hitch hitch = device_.take_receive(room)) return fail(*hitch);
  if (opcode_.transfer == Transfer::send && uint64_t{offset()} + request_.length > room)
    return too_short(room);
  return State::execute;
}

inline Responder::State Responder::execute() {
  const State next = pass_ == Pass::first ? State::complete : State::respond;
  switch (opcode_.transfer) {
    case Transfer::send:
      return unless(device_.scatter(offset()), next);
    case Transfer::write:
      return request_.length == 0 ? next : unless(device_.write(offset()), next);
    case Transfer::read:
      return reth().length == 0 ? next : unless(device_.read(fetched_), next);
    default:
      if (const Hitch hitch = device_.apply_atomic(original_)) return fail(*hitch);
      const std::span<AtomicResult> results = device_.atomic_results();
      results[state_.atomics++ % results.size()] = {request_.bth.psn, original_};
      return next;
  }
}

inline Responder::State Responder::complete() {
  if (!opcode_.takes_receive || !request_.has(ib::kLast)) return State::advance;
  if (request_.has(ib::kIeth)) {
    if (const Hitch hitch = device_.invalidate(hw::Key(request_.immediate))) {
      fail(*hitch);
      // The invalidation follows the message, which an adapter may have acknowledged by then.
      const bool is_acked = behaviour_.bad_invalidate_is_acked && outcome_.response;
      return is_acked ? State::respond : State::done;
    }
  }
  return unless(device_.complete_receive(offset() + request_.length), State::advance);
}

inline Responder::State Responder::advance() {
  const State next = outcome_.deferred ? State::done : State::respond;
  if (!device_.owns_state()) return next;
  state_.expected_psn = request_.bth.psn + psns();
  state_.in_message = !request_.has(ib::kLast);
  if (state_.in_message) {
    state_.received = offset() + request_.length;
    state_.transfer = opcode_.transfer;
    state_.reth = reth();
  } else {
    ++state_.msn;
  }
  if (outcome_.deferred && opcode_.fetches()) ++state_.unanswered;

  device_.count(Counter::port_rcv_packets, request_.count);
  if (opcode_.transfer == Transfer::read) {
    device_.count(Counter::rx_read_requests, 1);
    device_.count(Counter::port_xmit_packets, psns());
    device_.count(Counter::port_xmit_data, request_.reth.length);
    return next;
  }
  const bool is_atomic = opcode_.transfer == Transfer::atomic;
  device_.count(Counter::port_rcv_data, is_atomic ? ib::kAtomicBytes : request_.length);
  if (is_atomic) device_.count(Counter::rx_atomic_requests, 1);
  if (opcode_.transfer == Transfer::write && !state_.in_message)
    device_.count(Counter::rx_write_requests, 1);
  return next;
}

inline Responder::State Responder::respond() {
  if (opcode_.transfer == Transfer::read) {
    ib::Packet& train = answer(Operation::read_response_only, request_.bth.psn);
    train.length = request_.reth.length;
    train.count = psns();
    train.payload = fetched_;
  } else if (opcode_.transfer == Transfer::atomic) {
    answer(Operation::atomic_acknowledge, request_.bth.psn).original = original_;
  } else if (is_reliable() && request_.bth.ack_request) {
    answer(Operation::acknowledge, request_.bth.psn + (request_.count - 1));
  }
  return State::done;
}

Responder::State Responder::fail(Obstacle& obstacle) {
  if (obstacle.kind != Obstacle::Kind::nak) {
    outcome_.busy = obstacle.kind == Obstacle::Kind::busy;
    return drop(obstacle.why);
  }
  if (obstacle.syndrome == Syndrome::rnr_nak) return not_ready(std::move(obstacle.reason));
  // A WRITE with immediate fails the receive that it would have taken.
  if (obstacle.syndrome == Syndrome::remote_access_error && is_reliable() &&
      request_.opcode() == hw::Opcode::rdma_write_with_imm && !obstacle.receive_status) {
    obstacle.receive_status = IBV_WC_LOC_ACCESS_ERR;
  }
  const bool is_fatal = is_reliable() || obstacle.receive_status;
  if (const Hitch hitch = is_fatal ? device_.enter_error(obstacle) : device_.lose(obstacle)) {
    outcome_.busy = hitch->kind == Obstacle::Kind::busy;
    return drop(hitch->why);
  }
  if (!is_reliable()) return abandon_message(DropReason::refused);
  answer(Operation::acknowledge, request_.bth.psn, obstacle.syndrome);
  outcome_.reason = std::make_shared<Reason>(std::move(obstacle.reason));
  return State::done;
}

Responder::State Responder::not_ready(Reason reason) {
  device_.count(Counter::out_of_buffer, 1);
  if (!is_reliable())
    return abandon_message(reason.injected ? DropReason::injected : DropReason::no_receive);
  state_.nak_sent = true;
  answer(Operation::acknowledge, request_.bth.psn, Syndrome::rnr_nak).aeth.rnr_timer =
      qp_.min_rnr_timer;
  if (reason.injected) outcome_.reason = std::make_shared<Reason>(std::move(reason));
  return State::done;
}

Responder::State Responder::too_short(uint64_t room) {
  device_.count(Counter::resp_local_length_error, 1);
  const uint64_t needed =
      std::max<uint64_t>(uint64_t{offset()} + request_.length, hints_.message_length);
  const Hitch obstacle =
      nak(behaviour_.short_receive_is_operational ? Syndrome::remote_operational_error
                                                  : Syndrome::invalid_request,
          {concat("the message needs ", counted(needed, "byte"),
                  is_datagram() ? " (40 of them for the GRH)" : "", " and the receive has ", room,
                  ", which is ", needed - room, " too few")},
          behaviour_.short_receive_status);
  if (is_reliable()) return fail(*obstacle);
  return unless(device_.lose(*obstacle), abandon_message(DropReason::receive_too_short));
}

Responder::State Responder::drop(DropReason why) {
  outcome_.dropped = why;
  return State::done;
}

Responder::State Responder::abandon_message(DropReason why) {
  state_.in_message = false;
  return drop(why);
}

ib::Packet& Responder::answer(Operation operation, hw::Psn psn, Syndrome syndrome) {
  ib::Packet& response = outcome_.response.emplace();
  response.bth = {
      .service = qp_.service, .operation = operation, .destination = qp_.peer, .psn = psn};
  response.aeth = {.syndrome = syndrome, .msn = state_.msn % hw::Psn::kModulus};
  response.mtu = qp_.mtu;
  return response;
}

}  // namespace sv::sim::transport
