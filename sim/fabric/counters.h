// Where port counters are kept, and how they are added up.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "sim/fabric/ids.h"
#include "sim/ib/counters.h"

namespace sv::sim {

class Fabric;

// The first few counters move with every message, so each side of a QP keeps its own under a lock
// that it holds anyway. They join the port's when the QP goes.
struct Traffic {
  static constexpr size_t kCount = static_cast<size_t>(Counter::rx_atomic_requests) + 1;

  void add(Counter counter, uint64_t amount) {
    auto& count = counts[static_cast<size_t>(counter)];
    count.store(count.load(std::memory_order_relaxed) + amount, std::memory_order_relaxed);
  }

  std::array<std::atomic<uint64_t>, kCount> counts;
};

// Indexed by Counter. Data is in bytes of payload.
using CounterValues = std::array<uint64_t, kCounters.size()>;

struct QpContext;

void count(Fabric& fabric, PortId port, Counter counter, uint64_t amount = 1);
inline void count(Fabric& fabric, PortId port, Traffic& own, Counter counter, uint64_t amount) {
  static_cast<size_t>(counter) < Traffic::kCount ? own.add(counter, amount)
                                                 : count(fabric, port, counter, amount);
}

// Moves the counts of QPs to their ports. A reader does not trust what it sees while
// one of these lives, so a QP may also leave the directory meanwhile.
class TrafficFold {
 public:
  // `marked` is the caller, or the dead process that it clears up after: the mark goes with either.
  TrafficFold(Fabric& fabric, ProcessId marked);
  TrafficFold(const TrafficFold&) = delete;
  TrafficFold& operator=(const TrafficFold&) = delete;
  ~TrafficFold();

  void fold(QpContext& qp) const;

 private:
  Fabric& fabric_;
  const ProcessId marked_;
};

// They never go back, and a message whose receive has completed counts as received. It waits half a
// second at most for that, since a process may be stopped in the middle of counting.
CounterValues read_counters(Fabric& fabric, PortId port);

}  // namespace sv::sim
