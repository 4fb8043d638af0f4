#pragma once

#include <map>
#include <memory>
#include <set>
#include <span>
#include <vector>

#include "tools/report/collect/symbols.h"
#include "tools/report/collect/tasks.h"

struct Dwfl;

namespace sv::tools {

// Stops threads of other processes as a debugger does, until it is destroyed. All are held at once,
// since a thread that is let go may see EINTR, give up, and so free the others.
class HeldThreads {
 public:
  explicit HeldThreads(std::span<const Task> tasks);
  HeldThreads(const HeldThreads&) = delete;
  HeldThreads& operator=(const HeldThreads&) = delete;
  ~HeldThreads();

  // Empty if the thread is not held: a debugger has it, or ptrace is forbidden.
  std::vector<CodeAddress> stack_of(const Task& task);

  void run_briefly(std::span<const Task> tasks);

 private:
  void await_stops(std::span<const Task> tasks);

  std::set<pid_t> seized_;
  std::set<pid_t> stopped_;
  std::map<pid_t, std::shared_ptr<Dwfl>> processes_;
};

}  // namespace sv::tools
