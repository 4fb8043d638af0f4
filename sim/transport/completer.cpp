// The requester's other half: what it makes of responses and of silence, and the CQEs it writes.
#include "sim/config/names.h"
#include "sim/device/completions.h"
#include "sim/device/qp_errors.h"
#include "sim/faults/rulebook.h"
#include "sim/log/event_log.h"
#include "sim/log/notes.h"
#include "sim/log/reasons.h"
#include "sim/os/text.h"
#include "sim/process/peer_access.h"
#include "sim/transport/requester.h"

namespace sv::sim {
namespace {

// Past this the PSNs that a cumulative CQE would cover could wrap, so it names a WQE instead.
constexpr uint64_t kMostCoveredPsns = hw::Psn::kWindow / 2;

constexpr Duration rnr_pause(uint8_t code) {
  const int step = code % 32 == 0 ? 32 : code % 32;
  if (step == 1) return std::chrono::microseconds(10);
  return std::chrono::microseconds((step % 2 == 0 ? 10 : 15) << step / 2);
}
static_assert(rnr_pause(12) == std::chrono::microseconds(640));
static_assert(rnr_pause(31) == std::chrono::microseconds(491520));
static_assert(rnr_pause(0) == std::chrono::microseconds(655360));

}  // namespace

void Requester::on_response(const Response& response) {
  if (response.kind == ResponseKind::none) {
    if (response.silence != DropReason::none) note_silence(response.silence);
    return;
  }
  if (response.psn.since(acknowledged_psn_) >= sent_psn_.since(acknowledged_psn_)) [[unlikely]] {
    // Old news, or about packets that we never sent.
    if (response.psn != acknowledged_psn_.previous()) note_silence(DropReason::out_of_sequence);
    if (response.kind != ResponseKind::sequence_nak) return;
    count(Counter::packet_seq_err);
    if (response.psn == sent_psn_) acknowledge_before(sent_psn_);
    return;
  }
  if (response.kind == ResponseKind::ack) {
    acknowledge_before(response.psn + 1);
  } else if (acknowledge_before(response.psn)) {
    response.kind < ResponseKind::rnr_nak ? on_fetched(response) : on_nak(response);
  }
}

// False if that passes over a READ or an atomic whose answer has not come, which no later
// response can stand in for.
bool Requester::acknowledge_before(hw::Psn psn) {
  while (acknowledged_psn_ != psn) {
    if (info(wqe(oldest_).opcode).fetches()) {
      recover(Counter::implied_nak_seq_err);
      return false;
    }
    const hw::Psn end = progress(oldest_).end_psn();
    advance_to(psn.before(end) ? psn : end);
  }
  return true;
}

// Within the oldest WQE, or to its end.
void Requester::advance_to(hw::Psn psn) {
  acknowledged_psn_ = psn;
  if (next_psn_.before(psn)) next_psn_ = psn;
  retries_left_ = connection_.retry_count;
  rnr_retries_left_ = connection_.rnr_retry;
  recovering_ = false;
  ack_deadline_ = kNever;
  if (silence_ != DropReason::none) qp_.requester.drop_reason = silence_ = DropReason::none;
  if (psn == progress(oldest_).end_psn()) finish_oldest();
}

void Requester::on_fetched(const Response& response) {
  const hw::SendWqe& work = wqe(oldest_);
  const bool is_read = response.kind == ResponseKind::read_data;
  if (info(work.opcode).transfer != (is_read ? Transfer::read : Transfer::atomic)) {
    return fail_oldest(IBV_WC_BAD_RESP_ERR, {"the response is of another kind than the request"});
  }
  if (!is_read || !response.has_landed) {
    const PeerAccess own_memory(process_, process_.id());
    if (!own_memory) return;  // as if it had been lost
    Pieces whole;
    bool careful = false;
    if (const auto denied = find_buffers(work, whole, careful))
      return fail_oldest(IBV_WC_LOC_PROT_ERR, *denied);
    const auto bytes = is_read ? response.payload : std::as_bytes(std::span(&response.original, 1));
    Pieces targets;
    slice(list(whole), size_t{response.psn.since(progress(oldest_).first_psn)} * connection_.mtu,
          bytes.size(), targets);
    if (careful && !is_accessible(list(targets), true)) {
      return fail_oldest(IBV_WC_LOC_PROT_ERR, {"its buffer is registered, but not mapped"});
    }
    scatter(bytes, list(targets));
  }
  if (is_read) {
    qp_.requester.traffic.add(Counter::port_rcv_packets, response.packets);
    qp_.requester.traffic.add(Counter::port_rcv_data,
                              response.has_landed ? work.length : response.payload.size());
  }
  advance_to(response.psn + response.packets);
}

void Requester::on_nak(const Response& response) {
  const Reason reason = response.reason ? *response.reason : Reason{};
  switch (response.kind) {
    case ResponseKind::rnr_nak:
      return on_rnr(response);
    case ResponseKind::sequence_nak:
      return recover(Counter::packet_seq_err);
    case ResponseKind::invalid_request:
      count(Counter::req_remote_invalid_request);
      return fail_oldest(behaviour().invalid_request_status, reason);
    case ResponseKind::access_error:
      count(Counter::req_remote_access_errors);
      return fail_oldest(IBV_WC_REM_ACCESS_ERR, reason);
    default:
      return fail_oldest(IBV_WC_REM_OP_ERR, reason);
  }
}

void Requester::on_rnr(const Response& response) {
  if (waiting_ == Waiting::rnr && paused_until_ != Time{}) return;  // a duplicate
  count(Counter::rnr_nak_retry_err);
  if (connection_.rnr_retry == 0 && fabric_.records(Recording::checks)) {
    note(fabric_,
         {.kind = NoteKind::finding,
          .owner = process_.id(),
          .qp = qp_.ordinal,
          .check = Check::rnr_without_retries,
          .site = progress(oldest_).site},
         concat("QP ", qp_.ordinal, " met a peer with no receive posted, and its rnr_retry is 0"));
  }
  // A rule that asks for this status must get it, even where there is no limit.
  if (connection_.rnr_retry != kUnlimited || progress(oldest_).fault) {
    if (rnr_retries_left_-- == 0) {
      Reason reason = response.reason ? *response.reason : Reason{"the peer had no receive posted"};
      reason.text += concat(", at each of ", connection_.rnr_retry + 1, " tries (rnr_retry is ",
                            connection_.rnr_retry, ")");
      return fail_oldest(IBV_WC_RNR_RETRY_EXC_ERR, reason);
    }
  }
  log_event(fabric_, process_.id(), qp_,
            {.kind = EventKind::retry,
             .code = static_cast<uint8_t>(Waiting::rnr),
             .psn = acknowledged_psn_,
             .count = rnr_retries_left_});
  qp_.requester.drop_reason = silence_ = DropReason::no_receive;
  rewind();
  pause_for(Waiting::rnr, fabric_.scaled(rnr_pause(response.rnr_timer)));
}

void Requester::on_timeout() {
  ack_deadline_ = kNever;
  if (link_.is_stalled()) return;
  count(Counter::local_ack_timeout_err);
  if (use_retry(Waiting::ack)) rewind();
}

void Requester::recover(Counter cause) {
  if (recovering_) return;
  count(cause);
  if (use_retry(Waiting::nothing)) rewind();
}

bool Requester::use_retry(Waiting cause) {
  const bool is_unlimited =
      connection_.retry_count == kUnlimited && behaviour().retry_7_is_unlimited;
  if (!is_unlimited && retries_left_-- == 0) {
    const Firing& rule = progress(oldest_).fault;
    const bool injected = silence_ == DropReason::injected || silence_ == DropReason::partition ||
                          silence_ == DropReason::port_down || silence_ == DropReason::device_fatal;
    fail_oldest(
        IBV_WC_RETRY_EXC_ERR,
        {.text = concat("no answer came to ", connection_.retry_count + 1, " tries, because ",
                        rule && injected ? concat(label_of(*rule), " dropped each")
                                         : std::string(describe(silence_))),
         .injected = injected});
    return false;
  }
  log_event(fabric_, process_.id(), qp_,
            {.kind = EventKind::retry,
             .code = static_cast<uint8_t>(cause),
             .psn = acknowledged_psn_,
             .count = retries_left_});
  return true;
}

void Requester::rewind() {
  next_ = oldest_;
  next_psn_ = acknowledged_psn_;
  ack_deadline_ = kNever;
  recovering_ = true;
}

void Requester::note_silence(DropReason why) {
  if (!connection_.is_reliable) {
    // The responder has explained these two itself.
    if (why == DropReason::receive_too_short || why == DropReason::refused) return;
    return explain(fabric_, process_.id(), qp_, NoteKind::loss, "a message was lost",
                   {.text = std::string(describe(why)),
                    .injected = why >= DropReason::port_down && why <= DropReason::injected});
  }
  // Packets behind a gap are dropped for that alone, which would hide what made the gap.
  if (silence_ == DropReason::none || why != DropReason::out_of_sequence)
    qp_.requester.drop_reason = silence_ = why;
}

void Requester::finish_oldest() {
  const hw::WqeOffset offset = oldest_;
  const hw::SendWqe& work = wqe(offset);
  const Progress& state = progress(offset);
  if (info(work.opcode).fetches()) --fetches_in_flight_;
  if (next_ == offset) next_ = offset + 1;
  oldest_ = offset + 1;
  uncovered_psns_ += state.packets;
  if (!work.signaled) return;
  if (connection_.cumulative_cqes && state.packets != 0 && uncovered_psns_ <= kMostCoveredPsns) {
    ++pending_completions_;
    last_pending_ = offset;
    return;
  }
  write_pending_cqe();
  write_cqe(offset, hw::CqeKind::send_by_offset, IBV_WC_SUCCESS, 1);
}

// It yields no completion, so it must not be what overruns the CQ.
void Requester::cover_finished() {
  if (!running_ || covered_ == oldest_) return;
  CqWriter writer(fabric_, process_.id(), process_.id(), qp_.send_completions);
  if (!writer.try_claim()) return;
  writer.entry().set_target(0, 0);
  writer.entry().cqe = {
      .key = oldest_.value() - 1, .completions = 1, .kind = hw::CqeKind::send_by_offset};
  if (!writer.publish(false)) return;
  covered_ = oldest_;
  uncovered_psns_ = 0;
  qp_.requester.covered = covered_.value();
}

// Errors are reported in order, so one found early waits for the WRs before it.
bool Requester::fail_when_oldest(ibv_wc_status status, const Reason& reason) {
  if (oldest_ != next_) return wait_for(Waiting::ack);
  fail_oldest(status, reason);
  return true;
}

void Requester::fail_oldest(ibv_wc_status status, const Reason& reason) {
  const hw::SendWqe& work = wqe(oldest_);
  const Progress& state = progress(oldest_);
  running_ = false;
  waiting_ = Waiting::nothing;
  write_pending_cqe();
  count(Counter::req_cqe_error);
  explain(fabric_, process_.id(), qp_, NoteKind::failure,
          concat(info(work.opcode).name, " (wr_id ", Hex{work.wr_id}, ", ", work.length,
                 " bytes) failed with ", name_in(kStatusNames, status)),
          reason, state.site);

  // An unreliable QP only stops sending, and can be started again.
  uint8_t sending = IBV_QPS_RTS;
  const bool in_sqe = !connection_.is_reliable && !behaviour().ud_error_is_fatal &&
                      qp_.state.compare_exchange_strong(sending, IBV_QPS_SQE);
  if (in_sqe)
    log_event(fabric_, process_.id(), qp_, {.kind = EventKind::state, .code = IBV_QPS_SQE});
  const bool in_error = !in_sqe && enter_error(fabric_, process_.id(), qp_);
  const bool by_psn = connection_.cumulative_cqes && state.packets != 0 &&
                      uncovered_psns_ + state.packets <= kMostCoveredPsns;
  oldest_ = oldest_ + 1;
  write_cqe(oldest_ + UINT32_MAX, by_psn ? hw::CqeKind::send_by_psn : hw::CqeKind::send_by_offset,
            status, 1);
  if (in_error) announce_error(fabric_, process_.id(), qp_);
  if (in_sqe) request_terminal(fabric_, qp_.send_completions);
}

void Requester::write_pending_cqe() {
  if (pending_completions_ == 0) return;
  write_cqe(last_pending_, hw::CqeKind::send_by_psn, IBV_WC_SUCCESS,
            std::exchange(pending_completions_, 0));
}

void Requester::write_cqe(hw::WqeOffset offset, hw::CqeKind kind, ibv_wc_status status,
                          uint32_t completions) {
  const hw::SendWqe& work = wqe(offset);
  const bool failed = status != IBV_WC_SUCCESS;
  const hw::Psn psn = failed ? acknowledged_psn_ : progress(offset).end_psn().previous();
  const uint32_t key = kind == hw::CqeKind::send_by_psn ? psn.value() : offset.value();
  const auto covers = static_cast<uint16_t>(completions);
  covered_ = offset + 1;
  if (covered_ == oldest_) uncovered_psns_ = 0;
  qp_.requester.covered.store(covered_.value(), std::memory_order_relaxed);
  log_event(fabric_, process_.id(), qp_,
            {.kind = EventKind::cqe,
             .code = static_cast<uint8_t>(kind),
             .opcode = work.opcode,
             .status = static_cast<uint8_t>(status),
             .psn = psn,
             .offset = key,
             .count = completions});
  // A try fails only if the CQ is being resized, or if we were descheduled in the middle of it.
  for (int tries = 0; tries < 1000; ++tries) {
    CqWriter writer(fabric_, process_.id(), process_.id(), qp_.send_completions);
    const CqWriter::Room room = writer.claim(completions);
    if (room == CqWriter::Room::overrun) {
      fail_with_event(fabric_, process_.id(), qp_, IBV_EVENT_QP_FATAL, {"its CQ has overrun"});
    }
    if (room == CqWriter::Room::moving) continue;
    if (room != CqWriter::Room::found) return;
    writer.entry().set_target(0, 0);
    new (&writer.entry().cqe) hw::Cqe{.key = key,
                                      .length = work.length,
                                      .completions = covers,
                                      .kind = kind,
                                      .status = static_cast<uint8_t>(status),
                                      .opcode = work.opcode};
    if (writer.publish(failed && behaviour().send_error_is_solicited)) return;
    completions = 1;  // the room for the others is taken already
  }
}

}  // namespace sv::sim
