// One run of the command under one trace, and what came of it.
#pragma once

#include <string>

#include "tools/report/report.h"
#include "tools/trace/trace.h"

namespace sv::tools {

struct Trial {
  std::string name;
  // An adapter may do this on a good day, so the command must pass. Otherwise it is a fault, and
  // the command may also exit with an error.
  bool is_legal;
  Trace trace;
  // The rules from here on are the trial's own; the user gave those before.
  size_t first_rule = 0;
};

struct TrialResult {
  Report report;
  std::string output;  // the end of what the command and the run printed
};

}  // namespace sv::tools
