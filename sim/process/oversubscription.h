// Whether a thread that spins on a CQ keeps others from running: its peer, most likely.
#pragma once

#include <atomic>
#include <cstdint>

namespace sv::sim {

class Fabric;

class Oversubscription {
 public:
  // For the service thread, at each tick.
  void measure(const Fabric& fabric);

  uint32_t spin_limit() const { return spin_limit_.load(std::memory_order_relaxed); }
  // The fabric has more processes than there are processors.
  bool is_oversubscribed() const { return spin_limit() == kOversubscribedSpins; }

 private:
  static constexpr uint32_t kOversubscribedSpins = 16;
  static constexpr uint32_t kContendedSpins = 4096;

  std::atomic<uint32_t> spin_limit_ = 0;
  long preemptions_ = -1;
};

}  // namespace sv::sim
