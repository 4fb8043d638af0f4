#pragma once

#include "sim/process/peer_access.h"

namespace sv::sim {

// A lock in shared memory, taken during an access. It never waits long, and is taken from a holder
// that has died or been stopped. The word has the holder below. Above are the slot of the target
// that it accesses and the access's number, which keeps a late taker from robbing its next access.
class SharedLock {
 public:
  SharedLock(const PeerAccess& access, std::atomic<uint64_t>& word, std::try_to_lock_t /*tag*/)
      : word_(word),
        mine_(uint64_t{access.number() * kMaxProcesses + access.target().slot()} << 32 |
              access.accessor().id().value()) {
    uint64_t free = 0;
    held_ = !access.is_revoked() && word.compare_exchange_strong(free, mine_);
  }
  SharedLock(const PeerAccess& access, std::atomic<uint64_t>& word)
      : SharedLock(access, word, std::try_to_lock) {
    held_ = held_ || (!access.is_revoked() && contend(access.fabric()));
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
