// Doorbells that the schedule has put off: until the process next polls or waits, or for a short
// bound, so that a program that does neither still makes progress.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "sim/process/timers.h"

namespace sv::sim {

class Doorbell {
 public:
  virtual ~Doorbell() = default;
  virtual void ring_late() = 0;
};

class Doorbells {
 public:
  static constexpr Duration kBound = std::chrono::microseconds(500);

  Doorbells(Fabric& fabric, Timers& timers) : fabric_(fabric), timers_(timers) {}

  void put_off(std::weak_ptr<Doorbell> doorbell);
  bool pending() const { return pending_.load(std::memory_order_relaxed); }
  void ring_all();

 private:
  Fabric& fabric_;
  Timers& timers_;
  std::atomic<bool> pending_ = false;
  std::atomic<bool> timer_set_ = false;
  std::atomic<uint64_t> rounds_ = 0;
  // Posting threads push while holding their QP's lock; whichever thread polls next takes all.
  std::mutex mutex_;
  std::vector<std::weak_ptr<Doorbell>> queue_;
};

}  // namespace sv::sim
