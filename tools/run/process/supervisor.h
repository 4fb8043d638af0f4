// Starts commands and waits for them, passing on signals and output meanwhile.
#pragma once

#include <chrono>
#include <deque>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tools/run/fabrics/environment.h"
#include "tools/run/process/group_witness.h"
#include "tools/run/process/labelled_stream.h"
#include "tools/run/process/signals.h"

namespace sv::tools {

struct Child {
  pid_t pid = 0;
  std::optional<int> status;  // once it has ended, as a shell gives it
  bool was_stopped = false;   // by us
};

// The commands stay in our process group, so the terminal treats them as it would without us.
class Supervisor {
 public:
  using Clock = std::chrono::steady_clock;
  using Duration = std::chrono::nanoseconds;

  struct Plan {
    std::vector<Setting> environment;
    std::optional<Duration> timeout;
    std::function<void()> on_tick;  // about every 50 ms
    std::function<void()> on_stop;  // before anything is stopped
    std::function<void(std::span<const pid_t> tree, bool is_deadlock)> on_timeout;  // likewise
    std::function<bool(std::span<const pid_t> tree)> is_deadlocked;                 // may be empty
  };

  Supervisor(Signals& signals, Plan plan);
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;
  ~Supervisor();

  struct Start {
    std::string label;  // of each line of output; empty: the output does not pass through us
    bool reads_input = true;
  };
  // Throws Error, with a shell's status, if the program cannot be run.
  const Child& start(const std::vector<std::string>& words, const Start& how);

  // False if `limit` passes first, or the run's time is up. Looks at `condition` often at first.
  bool wait_until(const std::function<bool()>& condition, std::optional<Duration> limit = {});

  // Ends all that the commands started: by SIGTERM, and by SIGKILL if that is not enough.
  void stop_all();

  // The commands and all that they started.
  std::vector<pid_t> processes() const;

  const std::deque<Child>& children() const { return children_; }

  // Prints a line of ours, in its turn among the commands' own.
  void say(const std::string& text) { outlet_.put(STDERR_FILENO, "shadowverbs: " + text + "\n"); }

  bool timed_out() const { return timed_out_; }
  int last_signal() const { return last_signal_; }  // that asked us to end; 0 if none has

 private:
  void serve(Duration pause);
  void pass_on_signals();
  void watch_the_time();
  void finish_output();
  void reap();
  bool has_children() const;
  bool signal_all(int number);

  Signals& signals_;
  Plan plan_;
  Clock::time_point started_ = Clock::now();
  Clock::time_point last_tick_ = started_;
  Clock::time_point last_look_ = started_;  // for a deadlock
  std::vector<pid_t> inherited_;            // children of whoever became us by exec
  std::optional<GroupWitness> witness_;
  Outlet outlet_;
  std::deque<Child> children_;
  std::deque<LabelledStream> streams_;
  bool timed_out_ = false;
  int last_signal_ = 0;
};

}  // namespace sv::tools
