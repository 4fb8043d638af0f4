#include "sim/process/visit.h"

#include <algorithm>

#include "sim/os/system.h"

namespace sv::sim {
namespace {

using namespace std::chrono_literals;

constexpr uint64_t kMarks = VisitSlot::kRevoked | VisitSlot::kQuarantined;
constexpr int kSpins = 200;
constexpr Duration kFirstLook = 1ms;
constexpr Duration kDyingCopy = 100ms;   // a killed thread finishes the pages that it has pinned
constexpr Duration kLongestCopy = 20s;   // past this, the slot is damaged
constexpr Duration kUnseenVisitor = 2s;  // frozen, or in a PID namespace that we cannot look into

enum class Running : uint8_t { no, yes, unknown };

ProcessId visitor_in(uint64_t state) { return ProcessId(state & VisitSlot::kVisitorMask); }

// A thread stops only outside system calls, so a stopped one is not in the middle of a copy.
Running is_running(const Fabric& fabric, ProcessId host, ProcessId visitor, Copier copier) {
  const ProcessRecord& record = fabric.process(visitor);
  if (record.pid_namespace != fabric.process(host).pid_namespace) return Running::unknown;
  // By the thread alone, since the record of a dead process may be its successor's by now.
  char state = copier.process == visitor ? os::thread_state(copier.thread, copier.thread) : '\0';
  if (state == '\0' && fabric.is_alive(visitor))
    state = os::thread_state(record.pid, record.thread);
  if (state == '\0') return fabric.is_alive(visitor) ? Running::unknown : Running::no;
  return std::string_view("TtZX").find(state) == std::string_view::npos ? Running::yes
                                                                        : Running::no;
}

void revoke(VisitSlot& slot, uint64_t state) {
  if (!slot.state.compare_exchange_strong(state, state | VisitSlot::kRevoked)) return;
  __atomic_store_n(&slot.pieces[0].iov_base, nullptr, __ATOMIC_SEQ_CST);
}

// True if the visit was revoked and is still there.
bool see_out(const Fabric& fabric, ProcessId host, VisitSlot& slot, uint64_t state) {
  const auto has_left = [&] { return (slot.state & ~kMarks) != state; };
  for (int spin = 0; spin < kSpins; ++spin) {
    if (has_left()) return false;
    os::relax();
  }
  const ProcessId visitor = visitor_in(state);
  const Time start = os::monotonic_time();
  while (!has_left()) {
    const Duration waited = os::monotonic_time() - start;
    const bool alive = fabric.is_alive(visitor);
    const auto is_still = [&] {
      const Running running = is_running(fabric, host, visitor, slot.last_copier);
      return running == Running::no || waited > (!alive                    ? kDyingCopy
                                                 : running == Running::yes ? kLongestCopy
                                                                           : kUnseenVisitor);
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

bool disarm_if_still(Fabric& fabric, ProcessId host, ProcessId holder) {
  for (VisitSlot& slot : fabric.process(host).visits) {
    const uint64_t state = slot.state;
    if (visitor_in(state) != holder) continue;
    const auto is_still = [&] {
      return is_running(fabric, host, holder, slot.last_copier) == Running::no;
    };
    if (!is_still()) return false;
    revoke(slot, state);
    if (!is_still()) return false;
  }
  // With no visit left, a live holder has let go by itself.
  return !fabric.is_alive(holder) ||
         std::ranges::any_of(fabric.process(host).visits, [&](const VisitSlot& slot) {
           const uint64_t state = slot.state;
           return visitor_in(state) == holder && (state & VisitSlot::kRevoked) != 0;
         });
}

void see_visitors_out(Fabric& fabric, ProcessId host, Arena& arena) {
  for (VisitSlot& slot : fabric.process(host).visits) {
    const uint64_t state = slot.state;
    if (!visitor_in(state) || (state & VisitSlot::kQuarantined) != 0) continue;
    if (!see_out(fabric, host, slot, state & ~kMarks)) continue;
    // Before the mark, at which the host's other threads pass this visit by and free what it knew.
    arena.quarantine();
    uint64_t marked = state | VisitSlot::kRevoked;
    slot.state.compare_exchange_strong(marked, state | kMarks);
  }
}

bool evict_dead_visitors(Fabric& fabric, ProcessId host) {
  bool found = false;
  for (VisitSlot& slot : fabric.process(host).visits) {
    const uint64_t state = slot.state & ~kMarks;
    if (!visitor_in(state) || fabric.is_alive(visitor_in(state))) continue;
    see_out(fabric, host, slot, state);
    if (uint64_t left = slot.state; (left & ~kMarks) == state) {
      slot.state.compare_exchange_strong(left, state & ~VisitSlot::kVisitorMask);
    }
    found = true;
  }
  return found;
}

bool has_stopped_visitor(const Fabric& fabric, ProcessId host) {
  return std::ranges::any_of(fabric.process(host).visits, [&](const VisitSlot& slot) {
    const uint64_t state = slot.state;
    return (state & VisitSlot::kRevoked) != 0 && fabric.is_alive(visitor_in(state));
  });
}

}  // namespace sv::sim
