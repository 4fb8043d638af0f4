#include "sim/transport/write_batch.h"

#include "sim/fabric/directory.h"
#include "sim/transport/held_receive.h"
#include "sim/transport/in_step.h"
#include "sim/transport/shared_lock.h"

namespace sv::sim {
namespace {

// Empty unless it lies in an ordinary region that allows it.
iovec find_plain(const Fabric& fabric, ProcessId owner, const Access& access) {
  const KeyEntry* entry = entry_of(fabric, fabric.process(owner), access.key);
  return check(entry, access) == Denial::none && entry->kind == KeyKind::region
             ? translate(*entry, access)
             : iovec{};
}

iovec find_source(const Process& process, const QpContext& sender, const hw::SendWqe& wqe) {
  if (wqe.inlined) return piece(wqe.inline_data(), wqe.length);
  const ibv_sge& sge = wqe.sges()[0];
  return find_plain(process.fabric(), process.id(),
                    {hw::Key(sge.lkey), sge.addr, sge.length, 0, sender.pd});
}

// The kernel pins each piece of the target by itself, so neighbours are joined.
void append(Pieces& targets, const iovec& next) {
  if (!targets.empty() &&
      part(targets.back(), targets.back().iov_len, 0).iov_base == next.iov_base) {
    targets.back().iov_len += next.iov_len;
  } else {
    targets.push_back(next);
  }
}

}  // namespace

bool carry_writes(Process& process, const QpContext& sender, const WriteBatch& writes,
                  hw::Psn psn) {
  Fabric& fabric = process.fabric();
  const NumberBlock block = block_of(fabric, sender.peer);
  if (!block.owner) return false;
  const Visit own_memory(process, process.id());
  const Visit visit(process, block.owner);
  QpContext* peer = own_memory && visit ? find_qp(fabric, block, sender.peer) : nullptr;
  if (peer == nullptr) return false;
  ResponderState& state = peer->responder;
  const SharedLock lock(visit, state.lock, std::try_to_lock);
  if (!lock || !is_in_step(sender, *peer, psn) || (peer->access & IBV_ACCESS_REMOTE_WRITE) == 0)
    return false;

  Pieces sources;
  Pieces targets;
  uint64_t bytes = 0;
  for (const hw::SendWqe* wqe : writes) {
    const iovec source = find_source(process, sender, *wqe);
    const iovec target = find_plain(
        fabric, block.owner,
        {wqe->remote.key, wqe->remote.address, wqe->length, IBV_ACCESS_REMOTE_WRITE, peer->pd});
    if (source.iov_len == 0 || target.iov_len == 0) return false;
    if (wqe->length > 1) sources.push_back(part(source, 0, wqe->length - 1));
    sources.push_back(part(source, wqe->length - 1, 1));
    append(targets, target);
    bytes += wqe->length;
  }
  if (process.peers().copy(visit, PeerMemory::Way::to_host, list(sources), list(targets), false) !=
      Copied::all) {
    return false;
  }
  const auto count = static_cast<uint32_t>(writes.size());
  if (holds_lock(visit, state)) state.expected_psn = psn + count;
  state.traffic.add(Counter::port_rcv_packets, count);
  state.traffic.add(Counter::port_rcv_data, bytes);
  state.traffic.add(Counter::rx_write_requests, count);
  return true;
}

}  // namespace sv::sim
