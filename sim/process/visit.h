// A thread touches a process's shared objects and memory only during a visit to it.
//
// The host waits for visits to end before it frees anything, and the reaper does for a dead host.
// A visitor that is stopped cannot be waited for: its visit is revoked, which makes its copy fail
// and keeps its CQE from being published, and the memory that it knew is quarantined. What it
// finds after that is not, so ask is_revoked() between finding an object and writing to it.
#pragma once

#include "sim/process/process.h"

namespace sv::sim {

// Keep it short, and take no lock inside one that is held while waiting for visits.
class Visit {
 public:
  Visit(Process& visitor, ProcessId host) : visitor_(visitor), host_(host) {
    auto& slots = visitor.fabric().process(host).visits;
    for (size_t probe = 0; probe < slots.size() && slot_ == nullptr; ++probe) {
      VisitSlot& slot = slots[(visitor.id().slot() + probe) % slots.size()];
      uint64_t seen = slot.state.load(std::memory_order_relaxed);
      entered_ = (seen & ~(VisitSlot::kOneVisit - 1)) + VisitSlot::kOneVisit + visitor.id().value();
      if ((seen & VisitSlot::kVisitorMask) == 0 &&
          slot.state.compare_exchange_strong(seen, entered_)) {
        slot_ = &slot;
      }
    }
    host_alive_ = visitor.fabric().is_alive(host);
  }
  Visit(const Visit&) = delete;
  Visit& operator=(const Visit&) = delete;
  ~Visit() {
    if (slot_ == nullptr) return;
    slot_->state.store(entered_ & ~VisitSlot::kVisitorMask, std::memory_order_release);
  }

  // If not, and the host is alive, it has too many visitors: try again soon.
  explicit operator bool() const { return slot_ != nullptr && host_alive_; }
  bool host_is_alive() const { return host_alive_; }
  bool is_revoked() const { return slot_->state.load() != entered_; }

  Process& visitor() const { return visitor_; }
  Fabric& fabric() const { return visitor_.fabric(); }
  ProcessId host() const { return host_; }
  uint32_t number() const { return entered_ / VisitSlot::kOneVisit; }
  VisitSlot& slot() const { return *slot_; }

 private:
  Process& visitor_;
  const ProcessId host_;
  VisitSlot* slot_ = nullptr;
  uint64_t entered_ = 0;
  bool host_alive_;
};

// For taking a lock from `holder`, who holds it while visiting the slot of `host`. True if it is
// dead, or is stopped and its visits are now revoked. It does not wait.
bool disarm_if_still(Fabric& fabric, ProcessId host, ProcessId holder);

// The host's side. The second says whether there were any dead.
void see_visitors_out(Fabric& fabric, ProcessId host, Arena& arena);
bool evict_dead_visitors(Fabric& fabric, ProcessId host);
bool has_stopped_visitor(const Fabric& fabric, ProcessId host);

}  // namespace sv::sim
