#include "sim/engine/local_buffers.h"

#include "sim/config/opcodes.h"
#include "sim/memory/unmapped.h"

namespace sv::sim {

LocalBuffers::LocalBuffers(Process& process, const QpContext& qp, const hw::SendWqe& work) {
  if (work.inlined) {
    if (work.length != 0) pieces.push_back(piece(work.inline_data(), work.length));
    return;
  }
  Fabric& fabric = process.fabric();
  const uint32_t rights =
      info(work.opcode).fetches() ? fabric.device(qp.port.device).sink_rights() : 0;
  for (const ibv_sge& sge : std::span(work.sges(), work.sge_count)) {
    if (sge.length == 0) continue;
    const Access access{hw::Key(sge.lkey), sge.addr, sge.length, rights, qp.pd};
    const KeyEntry* entry = process.keys().find(access.key);
    if (check(entry, access) != Denial::none) [[unlikely]] {
      denied = explain_denial(entry, access);
      if ((rights & IBV_ACCESS_REMOTE_WRITE) != 0)
        denied->text += "; on iWARP the local buffer of a READ needs REMOTE_WRITE";
      break;
    }
    careful = careful || entry->kind == KeyKind::on_demand_region;
    pieces.push_back(translate(fabric, *entry, access));
    if (fabric.records(Recording::checks) && !careful) [[unlikely]] {
      denied = find_unmapped(fabric, process.id(), qp.ordinal, pieces.back(), entry->registered_at);
      if (denied) break;
    }
  }
  // The peer still carries out a READ or an atomic, whose answer then cannot land.
  if (denied) pieces = {{nullptr, work.length}};
}

std::optional<Reason> execute_local(Process& process, const QpContext& qp,
                                    const hw::SendWqe& work) {
  KeyTable& keys = process.keys();
  const hw::Key key(work.immediate);
  const bool binds = work.opcode == hw::Opcode::bind_mw;
  if (auto failure = binds ? keys.unbind_for(work.binding, qp.pd)
                           : invalidate_window(keys.find(key), key, qp.pd, qp.qpn)) {
    return failure;
  }
  process.synchronize();
  return binds ? keys.bind(work.binding, qp.pd, qp.qpn) : std::nullopt;
}

}  // namespace sv::sim
