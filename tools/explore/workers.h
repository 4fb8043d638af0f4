// Runs trials, each in a child process with a fabric of its own.
#pragma once

#include <unistd.h>

#include <map>
#include <string>

#include "tools/explore/trial.h"
#include "tools/run/run.h"

namespace sv::tools {

// Thrown when a signal asks us to end.
struct Interrupted {
  int signal;
};

struct TrialOrders {
  sim::Duration timeout;
  bool learn_sites = false;
  bool log_events = false;
};

class Workers {
 public:
  struct Finished {
    size_t tag;
    TrialResult result;
  };

  // `common` has the command, the pair and the checks.
  explicit Workers(RunOptions common);
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;
  ~Workers();

  size_t running() const { return children_.size(); }
  void start(size_t tag, const Trial& trial, const TrialOrders& orders);

  // These throw Interrupted, or Error if the run itself could not be made.
  Finished wait();
  TrialResult run_alone(const Trial& trial, const TrialOrders& orders);

 private:
  std::string file_of(pid_t child, const char* ending) const;
  int work(const Trial& trial, const TrialOrders& orders) const;

  RunOptions common_;
  const pid_t parent_ = getpid();
  std::string scratch_;
  std::map<pid_t, size_t> children_;
};

}  // namespace sv::tools
