#include "sim/transport/shortcut.h"

#include <cstring>

#include "sim/device/held_receive.h"
#include "sim/fabric/addresses.h"
#include "sim/fabric/directory.h"
#include "sim/memory/unmapped.h"
#include "sim/process/shared_lock.h"
#include "sim/transport/in_step.h"

namespace sv::sim {

void Shortcut::update_attributes() { lid_ = lid_of(fabric_, sender_.port); }

// Null unless the sender may read it.
inline const void* Shortcut::find_payload(const hw::SendWqe& wqe) {
  if (wqe.inlined) return wqe.inline_data();
  const ibv_sge& sge = wqe.sges()[0];
  const Access access{hw::Key(sge.lkey), sge.addr, sge.length, 0, sender_.pd};
  const KeyEntry* entry = source_key_.find(fabric_, process_.id(), access.key);
  if (check(entry, access) != Denial::none || entry->kind != KeyKind::region) return nullptr;
  const iovec source = translate(fabric_, *entry, access);
  if (fabric_.is_recording() &&
      find_unmapped(fabric_, process_.id(), sender_.ordinal, source, entry->registered_at)) {
    return nullptr;
  }
  return source.iov_base;
}

inline bool Shortcut::is_expected(const hw::SendWqe& wqe, hw::Psn psn,
                                  const QpContext& peer) const {
  if (!peer.receives) return false;
  if (sender_.type != IBV_QPT_UD) return is_in_step(sender_, peer, psn);
  const hw::Path& path = wqe.datagram.path;
  return peer.type == IBV_QPT_UD && peer.can_receive() && !path.global && path.lid != 0 &&
         path.lid == lid_of(fabric_, peer.port) && lid_ != 0 && wqe.datagram.qkey == peer.qkey &&
         wqe.datagram.qkey >> 31 == 0;
}

// Gives the address at which the payload is to land, or 0.
inline uint64_t Shortcut::take_buffer(const PeerAccess& visit, QpContext& peer,
                                      ReceiveHolder& holder, uint32_t offset, uint32_t length) {
  ReceiveQueueContext& queue = fabric_.at(peer.receives);
  const ReceiveView view(fabric_, queue);
  if (holder.held().stage != HeldReceive::Stage::none ||
      queue.limit.load(std::memory_order_relaxed) != 0 || !holder.take(visit, view)) {
    return 0;
  }
  peer.responder.overwhelmed = false;
  ReceiveWqe& wqe = view.wqe(holder.held().slot);
  const ibv_sge sge = wqe.sges()[0];
  if (wqe.sge_count == 0 || sge.length < offset + length) return 0;
  const Access access{hw::Key(sge.lkey), sge.addr + offset, length, IBV_ACCESS_LOCAL_WRITE,
                      queue.pd};
  const KeyEntry* entry = target_key_.find(fabric_, visit.target(), access.key);
  if (check(entry, access) != Denial::none || entry->kind != KeyKind::region ||
      !entry->scattered.load(std::memory_order_relaxed)) {
    return 0;
  }
  return reinterpret_cast<uint64_t>(translate(fabric_, *entry, access).iov_base);
}

// GCC takes code behind so many tests for cold, and would copy with its slowest instructions.
#ifndef __clang__
[[gnu::optimize("no-guess-branch-probability")]]
#endif
[[gnu::flatten]] bool
Shortcut::carry(const hw::SendWqe& wqe, hw::Psn psn) {
  std::optional<PeerAccess> own_memory;
  if (!wqe.inlined && !own_memory.emplace(process_, process_.id())) return false;
  const void* payload = find_payload(wqe);
  if (payload == nullptr) return false;

  const bool is_datagram = sender_.type == IBV_QPT_UD;
  const hw::Qpn destination = is_datagram ? wqe.datagram.qpn : sender_.peer;
  const NumberBlock block = block_of(fabric_, destination);
  if (!block.owner) return false;
  const PeerAccess visit(process_, block.owner);
  QpContext* peer = visit ? find_qp(fabric_, block, destination) : nullptr;
  if (peer == nullptr) return false;
  ResponderState& state = peer->responder;
  const SharedLock lock(visit, state.lock, std::try_to_lock);
  if (!lock || !is_expected(wqe, psn, *peer)) return false;
  const uint32_t header = is_datagram ? sizeof(ibv_grh) : 0;
  ReceiveHolder holder(visit, *peer);
  const uint64_t address = take_buffer(visit, *peer, holder, header, wqe.length);
  if (address == 0) return false;

  const hw::Path& path = is_datagram ? wqe.datagram.path : sender_.path;
  CqWriter writer(fabric_, process_.id(), block.owner, peer->receive_completions);
  if (visit.is_revoked() || !writer.try_claim()) return false;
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
  entry.set_target(address, wqe.length);
  std::memcpy(entry.payload.data(), payload, wqe.length);
  if (!holder.publish(visit, writer, wqe.solicited)) return false;
  if (holds_lock(visit, state)) state.expected_psn = psn + 1;
  state.traffic.add(Counter::port_rcv_packets, 1);
  state.traffic.add(Counter::port_rcv_data, wqe.length);
  return true;
}

}  // namespace sv::sim
