#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "tools/report/formats/junit.h"

namespace sv::tools::replay {

// An error is the scenario's own fault, or ours.
using Verdict = TestCase::Outcome;

struct Outcome {
  std::string source;
  Verdict verdict = Verdict::passed;
  std::string message;  // its first line sums it up
  double seconds = 0;
};

inline size_t count_of(const std::vector<Outcome>& outcomes, Verdict verdict) {
  return std::ranges::count(outcomes, verdict, &Outcome::verdict);
}

}  // namespace sv::tools::replay
