#pragma once

#include <string>

#include "tools/explore/results/search.h"
#include "tools/explore/symptom.h"
#include "tools/run/run.h"

namespace sv::tools {

struct Bug {
  Symptom symptom;
  Trial trial;
  TrialResult result;
  bool repeats = true;  // false: it showed once, and not when tried again
  uint64_t tries = 0;   // of its final trace
  uint64_t failures = 0;
};

// Of two ways to one bug, the user is given the lesser: a legal timing before a fault, and an
// early pass before a late one.
uint64_t complexity_of(const Trial& trial);

// Writes the bug's trace, report and output into `folder`. `options` is how to repeat it, but for
// the trace. What `usual`, the first run, also had is left out of the evidence.
BugRecord save_bug(Bug bug, RunOptions options, const Trace& base, const Report& usual,
                   const std::string& folder);

}  // namespace sv::tools
