#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

namespace sv::tools::replay {

// In rising order of gravity. An error is the scenario's own fault, or ours.
enum class Verdict : uint8_t { skipped, passed, failed, error };

struct Outcome {
  std::string source;
  Verdict verdict = Verdict::passed;
  std::string message;  // its first line sums it up
  double seconds = 0;
};

inline size_t count_of(const std::vector<Outcome>& outcomes, Verdict verdict) {
  return std::ranges::count(outcomes, verdict, &Outcome::verdict);
}

std::string junit_xml(const std::vector<Outcome>& outcomes);

}  // namespace sv::tools::replay
