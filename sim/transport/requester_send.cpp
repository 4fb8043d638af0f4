// The requester's sending: whether the next WQE may go, and the segments that it becomes.
#include "sim/device/qp_errors.h"
#include "sim/faults/actions.h"
#include "sim/faults/rulebook.h"
#include "sim/memory/unmapped.h"
#include "sim/os/text.h"
#include "sim/process/peer_access.h"
#include "sim/transport/packet_log.h"
#include "sim/transport/requester.h"

namespace sv::sim {
namespace {

constexpr uint32_t kPacketsInFlight = 1024;  // when they travel one by one
constexpr uint32_t kPacketsPerAck = 64;
constexpr uint32_t kPacketsPerRead = 256;
constexpr uint32_t kOwnQkey = 1U << 31;

bool is_refusal(const ArmedRule* rule) {
  return rule != nullptr && rule->action == Action::fail && rule->status != IBV_WC_RETRY_EXC_ERR;
}

}  // namespace

bool Requester::wait_for(Waiting what) {
  waiting_ = what;
  return false;
}

bool Requester::pause_for(Waiting what, Duration pause) {
  paused_until_ = fabric_.now() + pause;
  return wait_for(what);
}

// False if nothing more can be done for now.
bool Requester::transmit_next() {
  if (paused_until_ != Time{}) [[unlikely]] {
    if (fabric_.now() < paused_until_) return false;
    paused_until_ = {};
  }
  if (next_ == released_) {
    return wait_for(oldest_ != next_   ? Waiting::ack
                    : next_ != posted_ ? Waiting::schedule
                                       : Waiting::nothing);
  }
  const hw::SendWqe& work = wqe(next_);
  Progress& state = progress(next_);
  if (!state.started && !may_start(work, state)) return !running_;
  return state.packets == 0 ? execute_local(work) : transmit(work, state);
}

bool Requester::may_start(const hw::SendWqe& work, Progress& state) {
  if (qp_.current_state() == IBV_QPS_SQD) [[unlikely]]
    return wait_for(Waiting::drained);
  if (state.fault && !obey_fault(state)) [[unlikely]]
    return false;
  if (work.fenced && fetches_in_flight_ != 0) return wait_for(Waiting::fence);
  const auto fail = [&](ibv_wc_status status, const auto&... reason) {
    fail_when_oldest(status, {concat(reason...)});
    return false;
  };
  const OpcodeInfo& opcode = info(work.opcode);
  if (opcode.fetches()) {
    if (connection_.max_rd_atomic == 0) {
      return fail(IBV_WC_LOC_QP_OP_ERR,
                  "the QP's max_rd_atomic is 0, so it may start no READ or atomic");
    }
    if (fetches_in_flight_ >= connection_.max_rd_atomic) return wait_for(Waiting::read_slot);
  }
  if (opcode.transfer == Transfer::atomic && work.length != sizeof(uint64_t) &&
      !behaviour().any_atomic_length) {
    return fail(IBV_WC_LOC_LEN_ERR, "an atomic needs 8 bytes of local buffer, and it has ",
                work.length);
  }
  const bool is_datagram = connection_.type == IBV_QPT_UD;
  const uint32_t longest = is_datagram ? connection_.mtu : longest_;
  if (work.length > longest && !(is_datagram && behaviour().drop_oversize_ud)) [[unlikely]] {
    return fail(IBV_WC_LOC_LEN_ERR, "its ", work.length, " bytes are more than ",
                is_datagram ? "the MTU, " : "max_msg_sz, ", longest);
  }
  return true;
}

// False if the WQE is not to go yet, or at all. What the peer is to refuse goes as usual.
bool Requester::obey_fault(Progress& state) {
  const ArmedRule& rule = *state.fault;
  if (rule.action == Action::fail) {
    const bool is_remote =
        rule.status >= IBV_WC_REM_INV_REQ_ERR && rule.status <= IBV_WC_RNR_RETRY_EXC_ERR;
    const bool would_never_end =
        rule.status == IBV_WC_RETRY_EXC_ERR &&
        (connection_.timeout == Duration{} ||
         (connection_.retry_count == kUnlimited && behaviour().retry_7_is_unlimited));
    if (is_remote && !would_never_end && state.packets != 0) return true;
    if (rule.status != IBV_WC_WR_FLUSH_ERR) {
      fail_when_oldest(rule.status, injected_by(rule));
    } else if (oldest_ == next_) {
      fail_with_event(fabric_, process_.id(), qp_, IBV_EVENT_QP_FATAL, injected_by(rule));
    }
    return wait_for(Waiting::ack);
  }
  const Firing once = std::move(state.fault);
  if (rule.action == Action::delay)
    return pause_for(Waiting::delay, rule.duration.value_or(Duration{}));
  if (is_general(rule.action)) perform(process_, rule, {wr_point_->party(), process_.id(), &qp_});
  return qp_.current_state() != IBV_QPS_ERR;
}

bool Requester::execute_local(const hw::SendWqe& work) {
  if (oldest_ != next_) return wait_for(Waiting::ack);
  KeyTable& keys = process_.keys();
  const hw::Key key(work.immediate);
  std::optional<Reason> failure =
      work.opcode == hw::Opcode::local_inv
          ? invalidate_window(keys.find(key), key, connection_.pd, std::nullopt)
          : keys.unbind_for(work.binding, connection_.pd);
  if (!failure) process_.synchronize();
  if (!failure && work.opcode == hw::Opcode::bind_mw)
    failure = keys.bind(work.binding, connection_.pd, qp_.qpn);
  if (failure) return fail_when_oldest(IBV_WC_MW_BIND_ERR, *failure);
  finish_oldest();
  return true;
}

std::optional<Reason> Requester::find_buffers(const hw::SendWqe& work, Pieces& pieces,
                                              bool& careful) const {
  if (work.inlined) {
    if (work.length != 0) pieces.push_back(piece(work.inline_data(), work.length));
    return std::nullopt;
  }
  const uint32_t rights = info(work.opcode).fetches() ? uint32_t{IBV_ACCESS_LOCAL_WRITE} : 0;
  for (const ibv_sge& sge : std::span(work.sges(), work.sge_count)) {
    if (sge.length == 0) continue;
    const Access access{hw::Key(sge.lkey), sge.addr, sge.length, rights, connection_.pd};
    const KeyEntry* entry = process_.keys().find(access.key);
    if (check(entry, access) != Denial::none) [[unlikely]]
      return explain_denial(entry, access);
    careful = careful || entry->kind == KeyKind::on_demand_region;
    pieces.push_back(translate(fabric_, *entry, access));
    if (fabric_.records(Recording::checks) && !careful) [[unlikely]] {
      if (auto reason = find_unmapped(fabric_, process_.id(), qp_.ordinal, pieces.back(),
                                      entry->registered_at))
        return reason;
    }
  }
  return std::nullopt;
}

Request Requester::make_request(const hw::SendWqe& work, const Progress& state) const {
  const bool is_datagram = connection_.type == IBV_QPT_UD;
  const bool may_wait = !connection_.is_reliable || connection_.rnr_retry == kUnlimited;
  Request request{
      .opcode = work.opcode,
      .qp_type = connection_.type,
      .first = true,
      .last = true,
      .solicited = work.solicited,
      .wants_ack = connection_.is_reliable,
      .signaled = work.signaled,
      .patient = may_wait && !fabric_.config().virtual_clock,
      .fetches_in_flight = static_cast<uint8_t>(fetches_in_flight_ + (state.started ? 0 : 1)),
      .psn = state.first_psn,
      .packets = state.packets,
      .mtu = connection_.mtu,
      .length = work.length,
      .message_length = work.length,
      .immediate = work.immediate,
      .srq_number = work.srq_number,
      .wr_id = work.wr_id,
      .source = qp_.qpn,
      .destination = is_datagram ? work.datagram.qpn : connection_.peer,
      .source_port = connection_.port,
      .path = is_datagram ? work.datagram.path : connection_.path,
      .refusal = is_refusal(state.fault.get()) ? state.fault.get() : nullptr};
  if (is_datagram) {
    request.qkey = (work.datagram.qkey & kOwnQkey) != 0 ? qp_.qkey.load() : work.datagram.qkey;
  } else {
    request.remote = work.remote;
  }
  if (info(work.opcode).transfer == Transfer::atomic)
    request.length = request.message_length = sizeof(uint64_t);
  // Waiting is of no use when the receiver is this very process.
  if (block_of(fabric_, request.destination).owner == process_.id()) request.patient = false;
  if (busy_since_ && fabric_.now() - *busy_since_ > kBusyLimit) request.patient = false;
  return request;
}

// Narrows a whole message to the packet at next_psn_; a READ, to the rest of its window.
bool Requester::cut_packet(Request& request, const Progress& state, Pieces& pieces) {
  if (next_psn_.since(acknowledged_psn_) >= kPacketsInFlight || link_.is_full()) return false;
  const uint32_t done = next_psn_.since(state.first_psn);
  const uint32_t offset = done * connection_.mtu;
  request.psn = next_psn_;
  if (request.opcode == hw::Opcode::rdma_read) {
    request.packets = std::min(state.packets - done, kPacketsPerRead - done % kPacketsPerRead);
    request.remote.address += offset;
  } else {
    request.packets = 1;
    request.first = done == 0;
    request.last = done + 1 == state.packets;
    request.wants_ack = request.wants_ack && (request.last || (done + 1) % kPacketsPerAck == 0);
  }
  request.length = std::min(request.length - offset, request.packets * connection_.mtu);
  const Pieces whole = std::exchange(pieces, {});
  slice(list(whole), offset, request.length, pieces);
  return true;
}

bool Requester::transmit(const hw::SendWqe& work, Progress& state) {
  if (next_psn_.since(acknowledged_psn_) + state.packets > hw::Psn::kWindow)
    return wait_for(Waiting::ack);
  const OpcodeInfo& opcode = info(work.opcode);
  // ibv_dereg_mr waits for this visit, as it does for a peer's.
  std::optional<PeerAccess> own_memory;
  if (!work.inlined && !own_memory.emplace(process_, process_.id()))
    return pause_for(Waiting::peer, kBusyPause);

  Request request = make_request(work, state);
  Pieces pieces;
  bool careful = false;
  const std::optional<Reason> denied = find_buffers(work, pieces, careful);
  if (denied) [[unlikely]] {
    if (!opcode.fetches()) return fail_when_oldest(behaviour().send_key_status, *denied);
    pieces = {{nullptr, work.length}};  // the peer carries it out, and its answer then cannot land
  }
  request.careful = careful;
  state.packetized = state.packetized || link_.needs_packets(request);
  if (state.packetized && !cut_packet(request, state, pieces)) return wait_for(Waiting::ack);
  request.data = list(pieces);

  const auto unmapped = [&] {
    return fail_when_oldest(
        IBV_WC_LOC_PROT_ERR,
        {"its buffer is registered, but not mapped with the rights that this needs"});
  };
  const bool is_doomed = state.fault && request.refusal == nullptr;
  if (is_doomed || (connection_.type == IBV_QPT_UD && work.length > connection_.mtu)) [[unlikely]] {
    log_drop(fabric_, process_.id(), qp_, request.psn, DropReason::injected);
    if (is_doomed) note_silence(DropReason::injected);
    note_sent(request, state);
    return true;
  }
  if (state.packetized) [[unlikely]] {
    if (!link_.send(request)) return unmapped();
    note_sent(request, state);
    return true;
  }
  Response response = link_.exchange(request);
  if (response.local_fault) [[unlikely]]
    return unmapped();
  if (response.busy && put_up_with(response)) [[unlikely]]
    return false;
  busy_since_.reset();
  note_sent(request, state);
  response.has_landed = !denied;
  on_response(response);
  return true;
}

// False once the responder has been busy for so long that the request counts as lost.
bool Requester::put_up_with(const Response& response) {
  if (response.pause != Duration{}) return !pause_for(Waiting::delay, response.pause);
  const Time now = fabric_.now();
  busy_since_ = busy_since_.value_or(now);
  if (now - *busy_since_ > 2 * kBusyLimit) return false;
  return !pause_for(Waiting::peer, kBusyPause + (now - *busy_since_) / 8);
}

void Requester::note_sent(const Request& request, Progress& state) {
  const bool fetches = info(request.opcode).fetches();
  if (!std::exchange(state.started, true) && fetches) ++fetches_in_flight_;
  const bool is_read = request.opcode == hw::Opcode::rdma_read;
  qp_.requester.traffic.add(Counter::port_xmit_packets, is_read ? 1 : request.packets);
  qp_.requester.traffic.add(Counter::port_xmit_data, is_read ? 0 : request.length);
  next_psn_ = request.psn + request.packets;
  if (sent_psn_.before(next_psn_)) sent_psn_ = next_psn_;
  if (next_psn_ == state.end_psn()) next_ = next_ + 1;
  if (!connection_.is_reliable) advance_to(next_psn_);
}

}  // namespace sv::sim
