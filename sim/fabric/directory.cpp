#include "sim/fabric/directory.h"

namespace sv::sim {

void for_each_qp(const Fabric& fabric, const std::function<void(ProcessId, QpContext&)>& visit,
                 ProcessId owner) {
  for (const auto& entry : fabric.header().number_blocks) {
    const NumberBlock block = entry.load(std::memory_order_acquire);
    if (!block.page || (owner && block.owner != owner)) continue;
    for (uint32_t number = 0; number < kNumbersPerBlock; ++number) {
      if (QpContext* qp = find_qp(fabric, block, hw::Qpn(number))) visit(block.owner, *qp);
    }
  }
}

}  // namespace sv::sim
