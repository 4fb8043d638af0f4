#include "sim/engine/fast_path.h"

#include "sim/fabric/addresses.h"
#include "sim/fabric/directory.h"
#include "sim/memory/unmapped.h"

namespace sv::sim {
namespace {

// A WRITE takes two pieces of a copy, so that its own last byte lands last.
constexpr uint32_t kLongestBatch = kMaxSges / 2;

bool is_small_send(const hw::SendWqe& wqe) {
  return wqe.opcode <= hw::Opcode::send_with_imm && wqe.length - 1 < PayloadBuffers::kBytes;
}

// One packet at any MTU.
bool is_small_rdma(const hw::SendWqe& wqe) {
  return (wqe.opcode == hw::Opcode::rdma_write || wqe.opcode == hw::Opcode::rdma_read) &&
         wqe.length - 1 < bytes_of(IBV_MTU_256);
}

bool is_plain(const KeyEntry* entry, const Access& access) {
  return check(entry, access) == Denial::none && entry->kind == KeyKind::region;
}

// The kernel pins each remote piece by itself, so neighbours are joined.
void append(Pieces& targets, const iovec& next) {
  if (!targets.empty() &&
      part(targets.back(), targets.back().iov_len, 0).iov_base == next.iov_base) {
    targets.back().iov_len += next.iov_len;
  } else {
    targets.push_back(next);
  }
}

void advance(const PeerAccess& access, ResponderContext& responder, hw::Psn psn, uint32_t count) {
  if (holds_lock(access, responder)) {
    responder.state.expected_psn = psn + count;
    responder.state.msn += count;
  }
  responder.traffic.add(Counter::port_rcv_packets, count);
}

}  // namespace

bool FastPath::is_wanted() {
  const char* choice = getenv("SHADOWVERBS_FAST_PATH");
  return choice == nullptr || std::string_view(choice) != "off";
}

void FastPath::update_attributes() { lid_ = lid_of(fabric_, sender_.port); }

uint32_t FastPath::carry(uint32_t count) {
  const auto is_free = [&](const hw::SendWqe& wqe) {
    return wqe.sge_count <= 1 && wqe.length <= queue_.attributes.max_message &&
           (fabric_.is_plain() || !is_observed(wqe));
  };
  const hw::SendWqe& first = queue_.wqe(queue_.posted);
  if (is_small_send(first)) return is_free(first) && carry_send(first) ? 1 : 0;
  if (fabric_.is_recording() || !ib::offers(queue_.attributes.service, first.opcode)) return 0;
  uint32_t batch = 0;
  for (; batch < std::min(count, kLongestBatch); ++batch) {
    const hw::SendWqe& wqe = queue_.wqe(queue_.posted + batch);
    if (!is_small_rdma(wqe) || wqe.opcode != first.opcode || !is_free(wqe)) break;
  }
  return batch != 0 && carry_rdma(batch) ? batch : 0;
}

bool FastPath::is_observed(const hw::SendWqe& wqe) {
  if (fabric_.records(Recording::events) || fabric_.records(Recording::sites) ||
      is_impaired(fabric_))
    return true;
  const uint32_t version = fabric_.header().rules_version.load(std::memory_order_relaxed);
  if (version == 0) return false;
  const hw::Qpn destination = sender_.type == IBV_QPT_UD ? wqe.datagram.qpn : sender_.peer;
  if (reaches_.empty()) reaches_.resize(2 * hw::kOpcodeCount);
  net::Link::Reach& reach = reaches_[2 * static_cast<size_t>(wqe.opcode) + (wqe.signaled ? 1 : 0)];
  if (reach.version != version || reach.key != destination.value()) [[unlikely]] {
    reach = link_.reach_of(wqe.opcode, wqe.signaled, destination, info(wqe.opcode).takes_receive);
    reach.hull.widen(FaultPoint(process_, Point::wr, link_.router().sender().identity)
                         .reach({.opcode = wqe.opcode, .signaled = wqe.signaled}, true));
  }
  return reach.hull.holds(wqe.length, wqe.wr_id);
}

// Empty unless the WQE has the bytes, or they lie in an ordinary region that allows this.
inline iovec FastPath::find_own(const hw::SendWqe& wqe, uint32_t rights) {
  if (wqe.inlined) return piece(wqe.inline_data(), wqe.length);
  const ibv_sge& sge = wqe.sges()[0];
  const Access access{hw::Key(sge.lkey), sge.addr, sge.length, rights, sender_.pd};
  const KeyEntry* entry = source_key_.find(fabric_, process_.id(), access.key);
  if (!is_plain(entry, access)) return {};
  const iovec own = translate(fabric_, *entry, access);
  if (fabric_.is_recording() &&
      find_unmapped(fabric_, process_.id(), sender_.ordinal, own, entry->registered_at)) {
    return {};
  }
  return own;
}

// The peer is connected to us, is past its first message, and expects just our next PSN. The
// caller holds the responder's lock.
inline bool FastPath::is_in_step(const QpContext& peer) const {
  const transport::ResponderState& state = peer.responder.state;
  return sender_.held_back.load(std::memory_order_relaxed) == HeldBack::nothing &&
         peer.type == sender_.type && peer.can_receive() && peer.port == sender_.peer_port &&
         peer.peer == sender_.qpn && peer.peer_port == sender_.port && state.established &&
         !state.in_message && !state.nak_sent && state.expected_psn == queue_.posted_psn;
}

inline bool FastPath::takes_datagram(const hw::SendWqe& wqe, const QpContext& peer) const {
  const hw::Path& path = wqe.datagram.path;
  return peer.type == IBV_QPT_UD && peer.can_receive() && !path.global && path.lid != 0 &&
         path.lid == lid_of(fabric_, peer.port) && lid_ != 0 && wqe.datagram.qkey == peer.qkey &&
         wqe.datagram.qkey >> 31 == 0 && !fabric_.behaviour(peer.port.device).poison_undefined;
}

// Gives the address at which the payload is to land, or 0.
inline uint64_t FastPath::take_buffer(const PeerAccess& peer_access, QpContext& peer,
                                      ReceiveHolder& holder, uint32_t offset, uint32_t length) {
  ReceiveQueueContext& queue = fabric_.at(peer.receives);
  const ReceiveView view(fabric_, queue);
  if (holder.held().stage() != HeldReceive::Stage::none ||
      queue.limit.load(std::memory_order_relaxed) != 0 || !holder.take(peer_access, view)) {
    return 0;
  }
  peer.responder.overwhelmed = false;
  ReceiveWqe& wqe = view.wqe(holder.held().slot);
  const ibv_sge sge = wqe.sges()[0];
  if (wqe.sge_count == 0 || sge.length < offset + length) return 0;
  const Access access{hw::Key(sge.lkey), sge.addr + offset, length, IBV_ACCESS_LOCAL_WRITE,
                      queue.pd};
  const KeyEntry* entry = target_key_.find(fabric_, peer_access.target(), access.key);
  if (!is_plain(entry, access) || !entry->scattered.load(std::memory_order_relaxed)) return 0;
  return reinterpret_cast<uint64_t>(translate(fabric_, *entry, access).iov_base);
}

// GCC takes code behind so many tests for cold, and would copy with its slowest instructions.
#ifndef __clang__
[[gnu::optimize("no-guess-branch-probability")]]
#endif
[[gnu::flatten]] bool
FastPath::carry_send(const hw::SendWqe& wqe) {
  std::optional<PeerAccess> own_memory;
  if (!wqe.inlined && !own_memory.emplace(process_, process_.id())) return false;
  const void* payload = find_own(wqe, 0).iov_base;
  if (payload == nullptr) return false;

  const bool is_datagram = sender_.type == IBV_QPT_UD;
  const hw::Qpn destination = is_datagram ? wqe.datagram.qpn : sender_.peer;
  const NumberBlock block = block_of(fabric_, destination);
  if (!block.owner) return false;
  const PeerAccess access(process_, block.owner);
  QpContext* peer = access ? find_qp(fabric_, block, destination) : nullptr;
  if (peer == nullptr) return false;
  if (!peer->receives) return false;
  // With many senders each of these is a miss, and they can overlap.
  os::prefetch_for_write(&fabric_.at(peer->receives).taken);
  os::prefetch_for_write(&fabric_.at(fabric_.at(peer->receive_completions.cq).ring.load()).tail);
  const SharedLock lock(access, peer->responder.lock, std::try_to_lock);
  if (!lock || !(is_datagram ? takes_datagram(wqe, *peer) : is_in_step(*peer))) return false;
  const uint32_t header = is_datagram ? sizeof(ibv_grh) : 0;
  ReceiveHolder holder(access, *peer);
  const uint64_t address = take_buffer(access, *peer, holder, header, wqe.length);
  PayloadRoom room;
  if (address == 0 || !room.reserve(fabric_, peer->receive_completions, wqe.length)) return false;

  const hw::Path& path = is_datagram ? wqe.datagram.path : sender_.path;
  CqWriter writer(fabric_, process_.id(), block.owner, peer->receive_completions);
  if (access.is_revoked() || !writer.try_claim()) return false;
  CqEntry& entry = writer.entry();
  new (&entry.cqe)
      hw::Cqe{.key = holder.held().slot,
              .length = header + wqe.length,
              .immediate = wqe.immediate,
              .local_qpn = destination,
              .source_qpn = sender_.qpn,
              .source_lid = lid_,
              .completions = 1,
              .kind = hw::CqeKind::receive,
              .opcode = wqe.opcode,
              .service_level = static_cast<uint8_t>(path.service_level & 0xf),
              .has_grh = !is_datagram && fabric_.behaviour(peer->port.device).grh_flag_on_rc};
  room.fill(entry, address, payload, wqe.length);
  if (!holder.publish(access, writer, wqe.solicited)) return false;
  room.hand_over();
  advance(access, peer->responder, queue_.posted_psn, 1);
  peer->responder.traffic.add(Counter::port_rcv_data, wqe.length);
  return true;
}

bool FastPath::carry_rdma(uint32_t count) {
  const NumberBlock block = block_of(fabric_, sender_.peer);
  if (!block.owner) return false;
  const PeerAccess own_memory(process_, process_.id());
  const PeerAccess access(process_, block.owner);
  QpContext* peer = own_memory && access ? find_qp(fabric_, block, sender_.peer) : nullptr;
  if (peer == nullptr) return false;
  const SharedLock lock(access, peer->responder.lock, std::try_to_lock);
  const bool reads = queue_.wqe(queue_.posted).opcode == hw::Opcode::rdma_read;
  const uint32_t right = reads ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE;
  if (!lock || !is_in_step(*peer) || (peer->access & right) == 0) return false;
  if (reads && (sender_.max_rd_atomic == 0 || peer->max_dest_rd_atomic == 0)) return false;

  const uint32_t own_rights = reads ? fabric_.device(sender_.port.device).sink_rights() : 0;
  Pieces ours;
  Pieces theirs;
  uint64_t bytes = 0;
  for (uint32_t index = 0; index < count; ++index) {
    const hw::SendWqe& wqe = queue_.wqe(queue_.posted + index);
    const iovec own = find_own(wqe, own_rights);
    const Access remote{wqe.remote.key, wqe.remote.address, wqe.length, right, peer->pd};
    const KeyEntry* entry = target_key_.find(fabric_, block.owner, remote.key);
    if (own.iov_len == 0 || !is_plain(entry, remote)) return false;
    const size_t head = reads ? 0 : wqe.length - 1;
    if (head != 0) ours.push_back(part(own, 0, head));
    ours.push_back(part(own, head, wqe.length - head));
    append(theirs, translate(fabric_, *entry, remote));
    bytes += wqe.length;
  }
  const auto way = reads ? PeerMemory::Way::from_target : PeerMemory::Way::to_target;
  if (process_.peers().copy(access, way, list(ours), list(theirs), false) != Copied::all)
    return false;
  advance(access, peer->responder, queue_.posted_psn, count);
  Traffic& traffic = peer->responder.traffic;
  traffic.add(reads ? Counter::rx_read_requests : Counter::rx_write_requests, count);
  traffic.add(reads ? Counter::port_xmit_data : Counter::port_rcv_data, bytes);
  if (reads) traffic.add(Counter::port_xmit_packets, count);
  return true;
}

}  // namespace sv::sim
