#pragma once

#include <functional>
#include <map>
#include <mutex>

#include "sim/fabric/fabric.h"

namespace sv::sim {

// Work for later, on the fabric's clock. The service thread runs it, or a thread that polls a CQ
// and gets there first; so a task takes its own locks, and holds its object by a weak pointer.
class Timers {
 public:
  Timers(Fabric& fabric, ProcessId owner) : fabric_(fabric), owner_(owner) {}

  void at(Time deadline, std::function<void()> task);
  void run_due();

  Time next() const { return next_.load(std::memory_order_relaxed); }

  // For the service thread, before it sleeps: gives the time by which it must be up again.
  Time plan_sleep(Time latest);

 private:
  void publish_next();

  Fabric& fabric_;
  const ProcessId owner_;
  std::atomic<Time> next_ = kNever;
  std::mutex mutex_;
  std::multimap<Time, std::function<void()>> tasks_;
  Time sleeping_until_{};
};

}  // namespace sv::sim
