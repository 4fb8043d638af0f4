#include "sim/process/peer_access.h"

#include <algorithm>

#include "sim/os/system.h"

namespace sv::sim {
namespace {

using namespace std::chrono_literals;

constexpr uint64_t kMarks = AccessSlot::kRevoked | AccessSlot::kQuarantined;
constexpr int kSpins = 200;
constexpr Duration kFirstLook = 1ms;
constexpr Duration kLongestRound = 50ms;  // past this we were stopped ourselves
constexpr Duration kDyingCopy = 100ms;    // a killed thread finishes the pages that it has pinned
constexpr Duration kLongestCopy = 20s;    // past this, the slot is damaged
constexpr Duration kUnseenAccessor = 2s;  // frozen, or in a PID namespace that we cannot look into

enum class Running : uint8_t { no, yes, unknown };

ProcessId accessor_in(uint64_t state) { return ProcessId(state & AccessSlot::kAccessorMask); }

// A thread stops only outside system calls, and a stop ends a copy through a mapping.
Running is_running(const Fabric& fabric, ProcessId target, ProcessId accessor, Copier copier) {
  const ProcessRecord& record = fabric.process(accessor);
  if (record.pid_namespace != fabric.process(target).pid_namespace) return Running::unknown;
  // By the thread alone, since the record of a dead process may be its successor's by now.
  char state = copier.process == accessor ? os::thread_state(copier.thread, copier.thread) : '\0';
  if (state == '\0' && fabric.is_alive(accessor))
    state = os::thread_state(record.pid, record.thread);
  if (state == '\0') return fabric.is_alive(accessor) ? Running::unknown : Running::no;
  return std::string_view("TtZX").find(state) == std::string_view::npos ? Running::yes
                                                                        : Running::no;
}

void revoke(AccessSlot& slot, uint64_t state) {
  if (!slot.state.compare_exchange_strong(state, state | AccessSlot::kRevoked)) return;
  __atomic_store_n(&slot.pieces[0].iov_base, nullptr, __ATOMIC_SEQ_CST);
}

// True if the access was revoked and is still there.
bool wait_for(const Fabric& fabric, ProcessId target, AccessSlot& slot, uint64_t state) {
  const auto has_left = [&] { return (slot.state & ~kMarks) != state; };
  for (int spin = 0; spin < kSpins; ++spin) {
    if (has_left()) return false;
    os::relax();
  }
  const ProcessId accessor = accessor_in(state);
  Duration waited{};
  for (Time last = os::monotonic_time(); !has_left();) {
    const Time now = os::monotonic_time();
    waited += std::min(now - std::exchange(last, now), kLongestRound);
    const bool alive = fabric.is_alive(accessor);
    const auto is_still = [&] {
      const Running running = is_running(fabric, target, accessor, slot.last_copier);
      return running == Running::no || waited > (!alive                    ? kDyingCopy
                                                 : running == Running::yes ? kLongestCopy
                                                                           : kUnseenAccessor);
    };
    if ((!alive || waited > kFirstLook) && is_still()) {
      revoke(slot, state);
      // It may have been continued, and begun its copy, just before that.
      if (is_still()) return alive && !has_left();
    }
    os::sleep_for(50us);
  }
  return false;
}

}  // namespace

bool disarm_if_still(Fabric& fabric, ProcessId target, ProcessId holder) {
  for (AccessSlot& slot : fabric.process(target).accesses) {
    const uint64_t state = slot.state;
    if (accessor_in(state) != holder) continue;
    const auto is_still = [&] {
      return is_running(fabric, target, holder, slot.last_copier) == Running::no;
    };
    if (!is_still()) return false;
    revoke(slot, state);
    if (!is_still()) return false;
  }
  // With no access left, a live holder has let go by itself.
  return !fabric.is_alive(holder) ||
         std::ranges::any_of(fabric.process(target).accesses, [&](const AccessSlot& slot) {
           const uint64_t state = slot.state;
           return accessor_in(state) == holder && (state & AccessSlot::kRevoked) != 0;
         });
}

void wait_for_accessors(Fabric& fabric, ProcessId target, Arena& arena) {
  for (AccessSlot& slot : fabric.process(target).accesses) {
    const uint64_t state = slot.state;
    if (!accessor_in(state) || (state & AccessSlot::kQuarantined) != 0) continue;
    if (!wait_for(fabric, target, slot, state & ~kMarks)) continue;
    // Before the mark, at which the target's other threads pass this access by and free what it
    // knew.
    arena.quarantine();
    uint64_t marked = state | AccessSlot::kRevoked;
    slot.state.compare_exchange_strong(marked, state | kMarks);
  }
}

bool evict_dead_accessors(Fabric& fabric, ProcessId target) {
  bool found = false;
  for (AccessSlot& slot : fabric.process(target).accesses) {
    const uint64_t state = slot.state & ~kMarks;
    if (!accessor_in(state) || fabric.is_alive(accessor_in(state))) continue;
    wait_for(fabric, target, slot, state);
    if (uint64_t left = slot.state; (left & ~kMarks) == state) {
      slot.state.compare_exchange_strong(left, state & ~AccessSlot::kAccessorMask);
    }
    found = true;
  }
  return found;
}

bool has_stopped_accessor(const Fabric& fabric, ProcessId target) {
  return std::ranges::any_of(fabric.process(target).accesses, [&](const AccessSlot& slot) {
    const uint64_t state = slot.state;
    return (state & AccessSlot::kRevoked) != 0 && fabric.is_alive(accessor_in(state));
  });
}

}  // namespace sv::sim
