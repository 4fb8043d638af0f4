#include "sim/process/shared_lock.h"

namespace sv::sim {

bool SharedLock::contend(Fabric& fabric) {
  constexpr int kSpins = 200;
  constexpr int kYields = 8;
  uint64_t seen = 0;
  for (int round = 0; round < kSpins + kYields; ++round) {
    round < kSpins ? os::relax() : os::yield();
    seen = word_.load(std::memory_order_relaxed);
    if (seen == 0 && word_.compare_exchange_strong(seen, mine_)) return true;
  }
  // Threads of one process are stopped together, so one of our own is only slow.
  if (holder_in(seen) == holder_in(mine_)) return false;
  const ProcessId target(static_cast<uint32_t>(seen >> 32) % kMaxProcesses, 0);
  return disarm_if_still(fabric, target, holder_in(seen)) &&
         word_.compare_exchange_strong(seen, mine_);
}

}  // namespace sv::sim
