#include "sim/transport/rdma_batch.h"

#include "sim/device/held_receive.h"
#include "sim/fabric/directory.h"
#include "sim/process/shared_lock.h"
#include "sim/transport/in_step.h"

namespace sv::sim {
namespace {

// Empty unless it lies in an ordinary region that allows it.
iovec find_plain(Fabric& fabric, ProcessId owner, const Access& access) {
  const KeyEntry* entry = entry_of(fabric, fabric.process(owner), access.key);
  return check(entry, access) == Denial::none && entry->kind == KeyKind::region
             ? translate(fabric, *entry, access)
             : iovec{};
}

iovec find_local(const Process& process, const QpContext& sender, const hw::SendWqe& wqe,
                 uint32_t rights) {
  if (wqe.inlined) return piece(wqe.inline_data(), wqe.length);
  const ibv_sge& sge = wqe.sges()[0];
  return find_plain(process.fabric(), process.id(),
                    {hw::Key(sge.lkey), sge.addr, sge.length, rights, sender.pd});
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

}  // namespace

bool carry_batch(Process& process, const QpContext& sender, const RdmaBatch& batch, hw::Psn psn) {
  Fabric& fabric = process.fabric();
  const NumberBlock block = block_of(fabric, sender.peer);
  if (!block.owner) return false;
  const PeerAccess own_memory(process, process.id());
  const PeerAccess visit(process, block.owner);
  QpContext* peer = own_memory && visit ? find_qp(fabric, block, sender.peer) : nullptr;
  if (peer == nullptr) return false;
  ResponderState& state = peer->responder;
  const SharedLock lock(visit, state.lock, std::try_to_lock);
  const bool reads = batch[0]->opcode == hw::Opcode::rdma_read;
  const uint32_t right = reads ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE;
  if (!lock || !is_in_step(sender, *peer, psn) || (peer->access & right) == 0) return false;
  if (reads && (sender.max_rd_atomic == 0 || peer->max_dest_rd_atomic == 0)) return false;

  Pieces ours;
  Pieces theirs;
  uint64_t bytes = 0;
  for (const hw::SendWqe* wqe : batch) {
    const iovec local =
        find_local(process, sender, *wqe, reads ? uint32_t{IBV_ACCESS_LOCAL_WRITE} : 0);
    const iovec remote = find_plain(
        fabric, block.owner, {wqe->remote.key, wqe->remote.address, wqe->length, right, peer->pd});
    if (local.iov_len == 0 || remote.iov_len == 0) return false;
    const size_t head = reads ? 0 : wqe->length - 1;
    if (head != 0) ours.push_back(part(local, 0, head));
    ours.push_back(part(local, head, wqe->length - head));
    append(theirs, remote);
    bytes += wqe->length;
  }
  const auto way = reads ? PeerMemory::Way::from_target : PeerMemory::Way::to_target;
  if (process.peers().copy(visit, way, list(ours), list(theirs), false) != Copied::all)
    return false;
  const auto count = static_cast<uint32_t>(batch.size());
  if (holds_lock(visit, state)) state.expected_psn = psn + count;
  state.traffic.add(Counter::port_rcv_packets, count);
  state.traffic.add(reads ? Counter::rx_read_requests : Counter::rx_write_requests, count);
  state.traffic.add(reads ? Counter::port_xmit_data : Counter::port_rcv_data, bytes);
  if (reads) state.traffic.add(Counter::port_xmit_packets, count);
  return true;
}

}  // namespace sv::sim
