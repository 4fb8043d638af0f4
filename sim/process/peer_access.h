// A thread touches a process's shared objects and memory only during an access to it.
//
// The target waits for accesses to end before it frees anything, and the reaper does for a dead
// target. An accessor that is stopped cannot be waited for: its access is revoked, which makes its
// copy fail and keeps its CQE from being published, and the memory that it knew is quarantined.
// What it finds after that is not, so ask is_revoked() between finding an object and writing to it.
#pragma once

#include "sim/process/process.h"

namespace sv::sim {

// Keep it short, and take no lock inside one that is held while waiting for accesses.
class PeerAccess {
 public:
  PeerAccess(Process& accessor, ProcessId target) : accessor_(accessor), target_(target) {
    auto& slots = accessor.fabric().process(target).accesses;
    for (size_t probe = 0; probe < slots.size() && slot_ == nullptr; ++probe) {
      AccessSlot& slot = slots[(accessor.id().slot() + probe) % slots.size()];
      uint64_t seen = slot.state.load(std::memory_order_relaxed);
      entered_ =
          (seen & ~(AccessSlot::kOneAccess - 1)) + AccessSlot::kOneAccess + accessor.id().value();
      if ((seen & AccessSlot::kAccessorMask) == 0 &&
          slot.state.compare_exchange_strong(seen, entered_)) {
        slot_ = &slot;
      }
    }
    target_alive_ = accessor.fabric().is_alive(target);
  }
  PeerAccess(const PeerAccess&) = delete;
  PeerAccess& operator=(const PeerAccess&) = delete;
  ~PeerAccess() {
    if (slot_ == nullptr) return;
    slot_->state.store(entered_ & ~AccessSlot::kAccessorMask, std::memory_order_release);
  }

  // If not, and the target is alive, it has too many accessors: try again soon.
  explicit operator bool() const { return slot_ != nullptr && target_alive_; }
  bool target_is_alive() const { return target_alive_; }
  bool is_revoked() const { return slot_->state.load() != entered_; }

  Process& accessor() const { return accessor_; }
  Fabric& fabric() const { return accessor_.fabric(); }
  ProcessId target() const { return target_; }
  uint64_t entered() const { return entered_; }  // the slot's state, until it is revoked
  uint32_t number() const { return entered_ / AccessSlot::kOneAccess; }
  AccessSlot& slot() const { return *slot_; }

 private:
  Process& accessor_;
  const ProcessId target_;
  AccessSlot* slot_ = nullptr;
  uint64_t entered_ = 0;
  bool target_alive_;
};

// For taking a lock from `holder`, who holds it while accessing the slot of `target`. True if it is
// dead, or is stopped and its accesses are now revoked. It does not wait.
bool disarm_if_still(Fabric& fabric, ProcessId target, ProcessId holder);

// The target's side. The second says whether there were any dead.
void wait_for_accessors(Fabric& fabric, ProcessId target, Arena& arena);
bool evict_dead_accessors(Fabric& fabric, ProcessId target);
bool has_stopped_accessor(const Fabric& fabric, ProcessId target);

}  // namespace sv::sim
