// Looks for bugs in a command with no trace given.
#pragma once

#include <optional>
#include <string>

#include "tools/explore/results/publication.h"
#include "tools/explore/selection.h"
#include "tools/run/run.h"

namespace sv::tools {

struct ExploreOptions {
  RunOptions run;  // its time-out is that of one trial; none: chosen from the first run
  sim::Duration budget = std::chrono::minutes(5);
  uint64_t jobs = 1;
  uint64_t seeds = 8;
  std::optional<uint64_t> max_bugs;
  Selection selection;
  bool accept_aborts = false;
  bool resume = false;
  Publication publication;
};

// Returns the exit status.
int explore(const ExploreOptions& options);

}  // namespace sv::tools
