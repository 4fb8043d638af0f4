#pragma once

#include "sim/process/visit.h"

namespace sv::sim {

// A lock in shared memory, taken during a visit. It never waits long, and is taken from a holder
// that has died or been stopped. The word has the holder below. Above are the slot of the host
// that it visits and the visit's number, which keeps a late taker from robbing its next visit.
class SharedLock {
 public:
  SharedLock(const Visit& visit, std::atomic<uint64_t>& word, std::try_to_lock_t /*tag*/)
      : word_(word),
        mine_(uint64_t{visit.number() * kMaxProcesses + visit.host().slot()} << 32 |
              visit.visitor().id().value()) {
    uint64_t free = 0;
    held_ = !visit.is_revoked() && word.compare_exchange_strong(free, mine_);
  }
  SharedLock(const Visit& visit, std::atomic<uint64_t>& word)
      : SharedLock(visit, word, std::try_to_lock) {
    held_ = held_ || (!visit.is_revoked() && contend(visit.fabric()));
  }
  SharedLock(const SharedLock&) = delete;
  SharedLock& operator=(const SharedLock&) = delete;
  ~SharedLock() {
    uint64_t mine = mine_;
    if (held_) word_.compare_exchange_strong(mine, 0);
  }

  explicit operator bool() const { return held_; }

  static ProcessId holder_in(uint64_t word) { return ProcessId(static_cast<uint32_t>(word)); }

 private:
  bool contend(Fabric& fabric);

  std::atomic<uint64_t>& word_;
  const uint64_t mine_;
  bool held_;
};

}  // namespace sv::sim
