// What to try on a command.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "tools/explore/trial.h"

namespace sv::tools {

struct PlanOptions {
  uint64_t seeds = 0;
  bool is_pair = false;
};

// For a command that made `first_run` under `base`, the likeliest to find a bug first.
std::vector<Trial> plan_trials(const Trace& base, const Report& first_run,
                               const PlanOptions& options);

// Puts further faults where a fault has taken the command and nothing else has: to a new call site,
// or once more through an old one.
class Follower {
 public:
  explicit Follower(const Report& first_run);

  std::vector<Trial> follow(const Trial& trial, const Report& run);

 private:
  using Passes = std::map<std::string, uint64_t>;  // by site

  std::map<std::string, Passes> passes_;  // by the key of a trial that has been followed
  std::set<std::string> followed_;
};

}  // namespace sv::tools
