#include "tools/explore/examination.h"

#include "tools/explore/needs.h"
#include "tools/explore/shrink.h"

namespace sv::tools {
namespace {

constexpr uint64_t kMostTries = 10;
constexpr auto kTimeForTries = std::chrono::seconds(2);

}  // namespace

bool Examination::shows(const Trial& trial, int timeouts) {
  std::optional<TrialResult> result = run_(trial, timeouts);
  if (!result) return false;
  std::vector<Symptom> shown = symptoms_of(trial, *result, tolerance_);
  take_need(shown, trial, *result, tolerance_);
  if (std::ranges::count(shown, bug_.symptom.id, &Symptom::id) == 0 ||
      !was_reached(trial, *result)) {
    // A loop may be caught in another function each time, and either end may fail first.
    const std::string& kind = bug_.symptom.kind;
    return (kind == "hang" || kind == "failure") && &trial == &bug_.trial &&
           std::ranges::count(shown, kind, &Symptom::kind) != 0;
  }
  bug_.result = std::move(*result);
  return true;
}

bool Examination::repeats() {
  return bug_.repeats = shows(bug_.trial, bug_.symptom.kind == "hang" ? 2 : 1);
}

void Examination::simplify() {
  const auto repeats = [&](const Trial& trial) { return shows(trial); };
  bug_.trial = pin(bug_.trial, Report(bug_.result.report), repeats);
  bug_.trial = shrink(bug_.trial, plain_.trace, tolerance_.usual.sites, repeats);
}

void Examination::measure() {
  const auto start = std::chrono::steady_clock::now();
  const auto cost = [&] {
    return std::chrono::steady_clock::now() - start + sim::Duration(bug_.result.report.duration_ns);
  };
  for (; bug_.tries < kMostTries && cost() < kTimeForTries; ++bug_.tries)
    bug_.failures += shows(bug_.trial) ? 1 : 0;
  if (bug_.failures == bug_.tries) return;
  uint64_t unprovoked = 0;
  for (uint64_t count = 0; count < bug_.tries; ++count) {
    const TrialResult provoked = bug_.result;
    if (shows(plain_) && ++unprovoked < bug_.failures) bug_.result = provoked;
  }
  if (unprovoked == 0 || unprovoked < bug_.failures) return;
  bug_.trial = plain_;
  bug_.failures = unprovoked;
}

}  // namespace sv::tools
