// From a QP or SRQ number to its owner and its context.
#pragma once

#include <functional>

#include "sim/fabric/contexts.h"
#include "sim/fabric/fabric.h"

namespace sv::sim {

struct NumberPage {
  std::array<std::atomic<Ref<Numbered>>, kNumbersPerBlock> entries;
};

inline NumberBlock block_of(const Fabric& fabric, hw::Qpn number) {
  return fabric.header().number_blocks[number.value() / kNumbersPerBlock];
}

// To do more than read the result, hold a PeerAccess to the block's owner.
template <class Context>
Context* look_up(const Fabric& fabric, NumberBlock block, hw::Qpn number, Numbered kind) {
  if (!block.page) return nullptr;
  const Ref<Numbered> entry = fabric.at(block.page).entries[number.value() % kNumbersPerBlock];
  if (!entry) return nullptr;
  auto& context = fabric.at_offset<Context>(entry.offset());
  return context.kind == kind ? &context : nullptr;
}

inline QpContext* find_qp(const Fabric& fabric, NumberBlock block, hw::Qpn qpn) {
  return look_up<QpContext>(fabric, block, qpn, Numbered::qp);
}

// Every QP, or every QP of one process, those of the dead included until they are cleared up.
// What is read of another process's may be changing.
void for_each_qp(const Fabric& fabric, const std::function<void(ProcessId, QpContext&)>& visit,
                 ProcessId owner = {});

}  // namespace sv::sim
