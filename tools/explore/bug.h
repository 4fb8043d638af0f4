#pragma once

#include <string>

#include "tools/explore/symptom.h"
#include "tools/run/run.h"

namespace sv::tools {

struct Bug {
  Symptom symptom;
  Trial trial;
  TrialResult result;
  bool repeats = true;  // false: it showed once, and not when tried again
};

// Writes the bug's trace, report and output into `folder`, under a name that only the same bug
// would take again, and returns the account of it. `options` is how to repeat it, but for the
// trace.
std::string save_bug(Bug bug, RunOptions options, const std::string& folder);

}  // namespace sv::tools
