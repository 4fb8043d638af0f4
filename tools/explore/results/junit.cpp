#include "tools/report/formats/junit.h"

#include <algorithm>
#include <chrono>

#include "tools/explore/results/formats.h"
#include "tools/explore/results/summary.h"

namespace sv::tools {

std::string search_junit(const Search& search, const std::string& folder,
                         const std::string& error) {
  using Outcome = TestCase::Outcome;
  std::vector<TestCase> cases;
  for (const TrialRecord& trial : search.trials) {
    if (trial.outcome == kLeftOut || trial.outcome == kOtherShard) continue;
    TestCase test{
        .name = trial.name,
        .outcome = trial.outcome == kPassed ? Outcome::passed : Outcome::skipped,
        .message = trial.was_made() ? "the command did not get there" : "the search ended first",
        .seconds =
            std::chrono::duration<double>(std::chrono::nanoseconds(trial.duration_ns)).count()};
    for (const BugRecord& bug : search.bugs) {
      if (std::ranges::count(trial.bugs, bug.id) == 0) continue;
      test.outcome = Outcome::failed;
      test.message = bug.summary;
      test.details += bug_text(search, bug, folder);
    }
    cases.push_back(std::move(test));
  }
  if (!error.empty()) cases.push_back({"the search", Outcome::error, error});
  return junit_xml("shadowverbs explore", search.command, cases);
}

}  // namespace sv::tools
