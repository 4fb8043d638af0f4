#include "sim/transport/completer.h"

#include "sim/os/text.h"

namespace sv::sim::transport {
namespace {

using ib::Syndrome;

// The AETH's encoding of min_rnr_timer (rxe_comp.c has the table).
constexpr Duration rnr_pause(uint8_t code) {
  const int step = code % 32 == 0 ? 32 : code % 32;
  if (step == 1) return std::chrono::microseconds(10);
  return std::chrono::microseconds((step % 2 == 0 ? 10 : 15) << step / 2);
}
static_assert(rnr_pause(12) == std::chrono::microseconds(640));
static_assert(rnr_pause(31) == std::chrono::microseconds(491520));
static_assert(rnr_pause(0) == std::chrono::microseconds(655360));

}  // namespace

void Completer::receive(const ib::Packet& response, const Reason* why) {
  if (!queue_.running) return;
  const hw::Psn psn = response.bth.psn;
  const hw::Psn acknowledged = queue_.acknowledged_psn;
  const bool is_fetched = response.bth.operation != ib::Operation::acknowledge;
  if (response.bth.congested) queue_.window.narrow(queue_.sent_psn.since(acknowledged));
  if (psn.since(acknowledged) >= queue_.sent_psn.since(acknowledged)) [[unlikely]] {
    // Old news, or about packets that we never sent.
    if (psn != acknowledged.previous()) note_drop(DropReason::out_of_sequence);
    if (is_fetched || response.aeth.syndrome != Syndrome::psn_sequence_error) return;
    device_.count(Counter::packet_seq_err, 1);
    if (psn == queue_.sent_psn) acknowledge_before(psn);
  } else if (!is_fetched && response.aeth.syndrome == Syndrome::ack) {
    acknowledge_before(psn + 1);
  } else if (acknowledge_before(psn)) {
    is_fetched ? on_fetched(response) : on_nak(response.aeth, why);
  }
}

// Packets behind a gap are dropped for that alone, which would hide what made the gap.
void Completer::note_drop(DropReason why) {
  if (queue_.drop_reason == DropReason::none || why != DropReason::out_of_sequence)
    queue_.drop_reason = why;
}

// False if that passes over a READ or an atomic whose answer has not come, which no later
// response can stand in for (rxe_comp.c, check_psn).
bool Completer::acknowledge_before(hw::Psn psn) {
  while (queue_.acknowledged_psn != psn) {
    if (info(queue_.wqe(queue_.oldest).opcode).fetches()) {
      recover(Counter::implied_nak_seq_err);
      return false;
    }
    const hw::Psn end = queue_.progress(queue_.oldest).end_psn();
    advance_to(psn.before(end) ? psn : end);
  }
  return true;
}

void Completer::advance_to(hw::Psn psn) {
  queue_.window.acknowledge(psn.since(queue_.acknowledged_psn));
  queue_.acknowledged_psn = psn;
  if (queue_.next_psn.before(psn)) queue_.next_psn = psn;
  queue_.drop_reason = DropReason::none;
  reset();
  if (psn == queue_.progress(queue_.oldest).end_psn()) finish_oldest();
}

void Completer::on_fetched(const ib::Packet& response) {
  const hw::SendWqe& work = queue_.wqe(queue_.oldest);
  const bool is_read = response.has(ib::kPayload);
  if (info(work.opcode).transfer != (is_read ? Transfer::read : Transfer::atomic))
    return fail_oldest(IBV_WC_BAD_RESP_ERR, {"the response is of another kind than the request"});
  const uint32_t mtu = queue_.attributes.mtu;
  const uint32_t offset = response.bth.psn.since(queue_.progress(queue_.oldest).first_psn) * mtu;
  const uint32_t left = work.length - offset;
  if (is_read && (response.longest() != std::min(left, mtu) || response.length > left)) {
    return fail_oldest(IBV_WC_LOC_LEN_ERR,
                       {concat("the response came in packets of ", response.longest(),
                               " bytes, where this QP's path_mtu of ", mtu, " makes ",
                               std::min(left, mtu), ": the peer's path_mtu is another")});
  }
  const iovec original = piece(&response.original, ib::kAtomicBytes);
  if (auto denied = is_read
                        ? device_.scatter(queue_.oldest, offset, response.payload, response.length)
                        : device_.scatter(queue_.oldest, 0, {&original, 1}, ib::kAtomicBytes)) {
    return fail_oldest(IBV_WC_LOC_PROT_ERR, std::move(*denied));
  }
  if (is_read) {
    device_.count(Counter::port_rcv_packets, response.count);
    device_.count(Counter::port_rcv_data, response.length);
  }
  advance_to(response.bth.psn + response.count);
}

void Completer::on_nak(const ib::Aeth& aeth, const Reason* why) {
  const auto fail = [&](ibv_wc_status status) {
    fail_oldest(status, why != nullptr ? *why : Reason{"the peer refused it"});
  };
  switch (aeth.syndrome) {
    case Syndrome::rnr_nak:
      return on_rnr(aeth.rnr_timer, why);
    case Syndrome::psn_sequence_error:
      return recover(Counter::packet_seq_err);
    case Syndrome::invalid_request:
      device_.count(Counter::req_remote_invalid_request, 1);
      return fail(behaviour_.invalid_request_status);
    case Syndrome::remote_access_error:
      device_.count(Counter::req_remote_access_errors, 1);
      return fail(IBV_WC_REM_ACCESS_ERR);
    default:
      return fail(IBV_WC_REM_OP_ERR);
  }
}

// RNR NAKs do not use up retry_cnt, and an rnr_retry of 7 has no limit (rxe_comp.c).
void Completer::on_rnr(uint8_t timer, const Reason* why) {
  if (queue_.waiting == Waiting::rnr && queue_.paused_until != Time{}) return;  // a duplicate
  device_.count(Counter::rnr_nak_retry_err, 1);
  const uint8_t limit = queue_.attributes.rnr_retry;
  if ((limit != RequesterAttributes::kUnlimited || queue_.progress(queue_.oldest).limits_rnr) &&
      rnr_retries_left_-- == 0) {
    Reason reason = why != nullptr ? *why : Reason{"the peer had no receive posted"};
    reason.text += concat(", at each of ", limit + 1, " tries (rnr_retry is ", limit, ")");
    return fail_oldest(IBV_WC_RNR_RETRY_EXC_ERR, std::move(reason));
  }
  device_.note_retry(Waiting::rnr, rnr_retries_left_);
  queue_.drop_reason = DropReason::no_receive;
  rewind();
  queue_.pause_for(Waiting::rnr,
                   device_.now() + scaled(rnr_pause(timer), queue_.attributes.time_scale));
}

Time Completer::start_timer(Time now) {
  const Duration timeout = queue_.attributes.timeout;
  if (deadline_ == kNever && queue_.next_psn != queue_.acknowledged_psn && timeout != Duration{})
    deadline_ = now + timeout;
  return deadline_;
}

void Completer::time_out() {
  stop_timer();
  device_.count(Counter::local_ack_timeout_err, 1);
  retry(Waiting::ack);
}

void Completer::recover(Counter cause) {
  if (recovering_) return;
  device_.count(cause, 1);
  retry(Waiting::nothing);
}

void Completer::retry(Waiting cause) {
  if (!is_unlimited() && retries_left_-- == 0) {
    return fail_oldest(IBV_WC_RETRY_EXC_ERR,
                       {concat("no answer came to ", queue_.attributes.retry_count + 1, " tries")});
  }
  device_.note_retry(cause, retries_left_);
  queue_.window.narrow(queue_.sent_psn.since(queue_.acknowledged_psn));
  rewind();
}

void Completer::rewind() {
  queue_.next = queue_.oldest;
  queue_.next_psn = queue_.acknowledged_psn;
  stop_timer();
  recovering_ = true;
}

void Completer::finish_oldest() {
  const hw::WqeOffset offset = queue_.oldest;
  if (info(queue_.wqe(offset).opcode).fetches()) --queue_.fetches_in_flight;
  if (queue_.next == offset) queue_.next = offset + 1;
  queue_.oldest = offset + 1;
  device_.complete(offset);
}

bool Completer::fail_next(ibv_wc_status status, Reason reason) {
  if (queue_.oldest != queue_.next) return queue_.wait_for(Waiting::ack);
  fail_oldest(status, std::move(reason));
  return true;
}

void Completer::fail_oldest(ibv_wc_status status, Reason reason) {
  queue_.running = false;
  queue_.waiting = Waiting::nothing;
  stop_timer();
  device_.count(Counter::req_cqe_error, 1);
  device_.fail(queue_.oldest, status, std::move(reason));
  queue_.oldest = queue_.oldest + 1;
}

}  // namespace sv::sim::transport
