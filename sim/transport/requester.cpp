#include "sim/transport/requester.h"

#include <utility>

#include "sim/os/text.h"

namespace sv::sim::transport {
namespace {

// When packets travel one by one.
constexpr uint32_t kPacketsPerAck = 64;

constexpr uint32_t kOwnQkey = 1U << 31;  // in a WR, stands for the QP's (ibv_post_send(3))

}  // namespace

bool Requester::has_work() {
  if (queue_.paused_until != Time{}) [[unlikely]] {
    if (device_.now() < queue_.paused_until) return false;
    queue_.paused_until = {};
  }
  if (queue_.next != queue_.released) return true;
  return queue_.wait_for(queue_.oldest != queue_.next   ? Waiting::ack
                         : queue_.next != queue_.posted ? Waiting::schedule
                                                        : Waiting::nothing);
}

bool Requester::may_send() {
  const SendQueue::Progress& state = queue_.progress(queue_.next);
  if (!state.started && !may_start(queue_.wqe(queue_.next))) return false;
  // Half of the PSNs must stay behind us, for a duplicate to be told from a new packet.
  const bool must_wait =
      state.packets == 0
          ? queue_.oldest != queue_.next
          : queue_.next_psn.since(queue_.acknowledged_psn) + state.packets > hw::Psn::kWindow;
  return !must_wait || queue_.wait_for(Waiting::ack);
}

bool Requester::may_start(const hw::SendWqe& work) {
  const RequesterAttributes& qp = queue_.attributes;
  const OpcodeInfo& opcode = info(work.opcode);
  const auto fail = [&](ibv_wc_status status, const auto&... words) {
    completer_.fail_next(status, {concat(words...)});
    return false;
  };
  // A fence waits for READs and atomics only (rxe_req.c, rxe_wqe_is_fenced).
  if (work.fenced && queue_.fetches_in_flight != 0) return queue_.wait_for(Waiting::fence);
  if (!ib::offers(qp.service, work.opcode)) [[unlikely]]
    return fail(IBV_WC_LOC_QP_OP_ERR, "a QP of this type cannot do it");
  if (opcode.fetches()) {
    if (qp.max_rd_atomic == 0) {
      return fail(IBV_WC_LOC_QP_OP_ERR,
                  "the QP's max_rd_atomic is 0, so it may start no READ or atomic");
    }
    if (queue_.fetches_in_flight >= qp.max_rd_atomic) return queue_.wait_for(Waiting::read_slot);
  }
  if (opcode.transfer == Transfer::atomic && work.length != ib::kAtomicBytes &&
      !behaviour_.any_atomic_length) {
    return fail(IBV_WC_LOC_LEN_ERR, "an atomic needs 8 bytes of local buffer, and it has ",
                work.length);
  }
  const bool is_datagram = qp.service == ib::Service::ud;
  const uint32_t longest = is_datagram ? qp.mtu : qp.max_message;
  if (work.length > longest && !(is_datagram && behaviour_.drop_oversize_ud)) [[unlikely]] {
    return fail(IBV_WC_LOC_LEN_ERR, "its ", work.length, " bytes are more than ",
                is_datagram ? "the MTU, " : "max_msg_sz, ", longest);
  }
  return true;
}

ib::Packet Requester::message(PieceList payload) const {
  const RequesterAttributes& qp = queue_.attributes;
  const hw::SendWqe& work = queue_.wqe(queue_.next);
  const SendQueue::Progress& state = queue_.progress(queue_.next);
  const OpcodeInfo& opcode = info(work.opcode);
  ib::Packet packet;
  packet.bth = {.service = qp.service,
                .operation = ib::operation_of(work.opcode),
                .solicited = work.solicited && opcode.takes_receive,
                .ack_request = ib::is_reliable(qp.service),
                .destination = qp.peer,
                .psn = state.first_psn};
  packet.xrc_srq = work.srq_number;
  packet.immediate = work.immediate;
  packet.mtu = qp.mtu;
  if (qp.service == ib::Service::ud) {
    packet.bth.destination = work.datagram.qpn;
    packet.deth = {(work.datagram.qkey & kOwnQkey) != 0 ? qp.qkey : work.datagram.qkey, qp.qpn};
  } else if (opcode.transfer == Transfer::atomic) {
    const hw::RemoteAccess& remote = work.remote;
    packet.reth = {remote.address, remote.key, ib::kAtomicBytes};
    packet.atomic = work.opcode == hw::Opcode::fetch_add
                        ? ib::AtomicOperands{remote.compare_or_add}
                        : ib::AtomicOperands{remote.swap, remote.compare_or_add};
  } else if (opcode.transfer != Transfer::send) {
    packet.reth = {work.remote.address, work.remote.key, work.length};
  }
  if (opcode.fetches()) return packet;
  packet.length = work.length;
  packet.count = state.packets;
  packet.payload = payload;
  return packet;
}

std::optional<ib::Packet> Requester::cut(const ib::Packet& message, Pieces& payload) {
  const SendQueue::Progress& state = queue_.progress(queue_.next);
  const uint32_t done = queue_.next_psn.since(state.first_psn);
  const uint32_t in_flight = queue_.next_psn.since(queue_.acknowledged_psn);
  const bool is_read = message.bth.operation == ib::Operation::read_request;
  // Each window of a READ is a READ to the responder, and the WQE has room there for one.
  if (queue_.window.is_full(in_flight) || (is_read && done != 0 && in_flight != 0)) {
    queue_.wait_for(Waiting::ack);
    return std::nullopt;
  }
  if (!is_read) {
    ib::Packet packet = ib::packet_of(message, done, payload);
    if (queue_.window.asks_for_ack(packet.has(ib::kLast) || (done + 1) % kPacketsPerAck == 0))
      packet.bth.ack_request = message.bth.ack_request;
    return packet;
  }
  const uint32_t per_read = queue_.window.packets_per_read();
  ib::Packet request = message;
  request.bth.psn = queue_.next_psn;
  request.reth.address += uint64_t{done} * message.mtu;
  request.reth.length = std::min(message.reth.length - done * message.mtu,
                                 (per_read - done % per_read) * message.mtu);
  return request;
}

void Requester::sent(const ib::Packet& request) {
  SendQueue::Progress& state = queue_.progress(queue_.next);
  if (!std::exchange(state.started, true) && !request.has(ib::kPayload)) ++queue_.fetches_in_flight;
  device_.count(Counter::port_xmit_packets, request.count);
  device_.count(Counter::port_xmit_data,
                request.has(ib::kAtomicEth) ? ib::kAtomicBytes : request.length);
  queue_.next_psn = request.bth.psn + (request.bth.operation == ib::Operation::read_request
                                           ? hw::packets_for(request.reth.length, request.mtu)
                                           : request.count);
  if (queue_.sent_psn.before(queue_.next_psn)) queue_.sent_psn = queue_.next_psn;
  if (queue_.next_psn == state.end_psn()) queue_.next = queue_.next + 1;
  if (!ib::is_reliable(request.bth.service)) completer_.advance_to(queue_.next_psn);
}

}  // namespace sv::sim::transport
