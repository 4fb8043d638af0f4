#pragma once

#include <span>
#include <vector>

#include "tools/report/collect/origin.h"
#include "tools/report/collect/tasks.h"

namespace sv::tools {

// Tells when every thread of a tree of processes sleeps for good: on a futex, a child or one of
// its InnerDescriptors, with no timer armed, while the device owes nothing. In doubt it says no.
class DeadlockWatch {
 public:
  explicit DeadlockWatch(const Origin& origin) : origin_(origin) {}

  // Call it again and again: one look cannot tell.
  bool is_deadlocked(std::span<const pid_t> tree);

 private:
  bool is_quiet() const;
  bool can_be_woken(std::span<const pid_t> tree) const;

  const Origin& origin_;
  std::vector<Task> sleepers_;
  std::vector<Task> device_threads_;  // as they were when the others were first seen so
  std::chrono::nanoseconds since_{};
};

}  // namespace sv::tools
