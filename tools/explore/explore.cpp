#include "tools/explore/explore.h"

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <map>

#include "sim/os/text.h"
#include "tools/cli/error.h"
#include "tools/cli/quote.h"
#include "tools/explore/bug.h"
#include "tools/explore/plan.h"
#include "tools/explore/progress.h"
#include "tools/explore/shrink.h"
#include "tools/explore/workers.h"
#include "tools/report/formats/files.h"
#include "tools/report/formats/junit.h"
#include "tools/report/formats/text.h"

namespace sv::tools {
namespace {

using namespace std::chrono_literals;
using sim::concat;
using Clock = std::chrono::steady_clock;
using Outcome = TestCase::Outcome;

// A trial that takes this much longer than the first run has hung.
constexpr int kSlowdownAllowed = 5;
constexpr auto kSlack = 2s;
constexpr auto kLongestFirstRun = 60s;

class Explorer {
 public:
  explicit Explorer(const ExploreOptions& options)
      : options_(options), base_(load_trace(options.run.fabric)), workers_(options.run) {}

  int run(bool& was_interrupted) {
    int status = 0;
    try {
      status = learn();
      if (status == 0) try_all();
    } catch (const Interrupted& interruption) {
      status = kExitSignalBase + interruption.signal;
      was_interrupted = interruption.signal == SIGINT;
    } catch (const Error& error) {
      cases_.push_back({"the search", Outcome::error, error.what()});
      save_junit();
      throw;
    }
    announce_unrepeated();
    conclude();
    return status == 0 && !bugs_.empty() ? kExitCheckFailed : status;
  }

 private:
  // The first run is trial 0. Returns its status if it failed: nothing can be learnt from there on.
  int learn() {
    trials_.push_back({"nothing is injected", true, base_, base_.rules.size()});
    cases_.push_back({trials_[0].name});
    timeout_ = options_.run.timeout.value_or(kLongestFirstRun);
    show("learning what the command does");
    const TrialResult result = workers_.run_alone(trials_[0], {timeout_, true, true});
    const Report& report = result.report;
    const bool passed = report.verdict == "passed" || report.verdict == "check-failed";
    if (passed && !report.problems.empty()) throw Error(report.problems.front(), kExitCheckFailed);
    if (passed && report.sites.empty()) throw Error("the command never used the RDMA device");
    if (passed && !options_.run.timeout) {
      timeout_ = std::chrono::ceil<std::chrono::seconds>(
          kSlowdownAllowed * sim::Duration(report.duration_ns) + kSlack);
    }
    judge(0, result);
    if (!passed) return static_cast<int>(report.status);

    sites_ = report.sites;
    for (Trial& trial : plan_trials(base_, sites_, options_.seeds)) {
      cases_.push_back({trial.name, Outcome::skipped, "the search ended first"});
      trials_.push_back(std::move(trial));
    }
    return 0;
  }

  bool has_time() const { return Clock::now() - start_ < options_.budget; }
  bool wants_more() const { return bugs_.size() < options_.max_bugs.value_or(UINT64_MAX); }
  void show(const std::string& activity) const {
    progress_.show(done_, trials_.size(), bugs_.size(), activity);
  }

  void try_all() {
    for (size_t next = 1;;) {
      while (workers_.running() < options_.jobs && next < trials_.size() && has_time() &&
             wants_more()) {
        show(trials_[next].name);
        workers_.start(next, trials_[next], {timeout_});
        ++next;
      }
      if (workers_.running() == 0) return;
      std::vector<Workers::Finished> finished{workers_.wait()};
      // What looks like a new bug is tried again with the machine to itself.
      if (!new_symptoms(finished[0].tag, finished[0].result).empty()) {
        while (workers_.running() != 0) finished.push_back(workers_.wait());
      }
      for (const auto& [index, result] : finished) {
        if (wants_more()) judge(index, result);
      }
    }
  }

  // When a run has findings, a crash or a hang is taken to follow from them, unless they are
  // those that the command has even with nothing injected.
  std::vector<Symptom> symptoms(size_t index, const TrialResult& result) const {
    std::vector<Symptom> all = symptoms_of(trials_[index], result);
    std::erase_if(all, [&](const Symptom& symptom) {
      const auto known = bugs_.find(symptom.fingerprint);
      return symptom.is_finding && known != bugs_.end() && known->second.first_trial == 0;
    });
    if (all.size() > 1 && !all.back().is_finding) all.pop_back();
    return all;
  }

  std::vector<Symptom> new_symptoms(size_t index, const TrialResult& result) const {
    std::vector<Symptom> all = symptoms(index, result);
    std::erase_if(all, [&](const Symptom& symptom) {
      return bugs_.contains(identity_of(symptom, trials_[index]));
    });
    return all;
  }

  void judge(size_t index, const TrialResult& result) {
    const Trial& trial = trials_[index];
    TestCase& test = cases_[index];
    ++done_;
    test.seconds = std::chrono::duration<double>(sim::Duration(result.report.duration_ns)).count();
    test.outcome = was_reached(trial, result) ? Outcome::passed : Outcome::skipped;
    test.message = "the command did not get there";
    for (const Symptom& symptom : symptoms(index, result)) {
      const std::string identity = identity_of(symptom, trial);
      if (!bugs_.contains(identity)) {
        const std::optional<Bug> bug =
            index == 0 ? Bug{symptom, trial, result} : examine({symptom, trial, result});
        if (!bug) continue;
        if (bug->repeats) {
          announce(*bug, identity, index);
        } else {
          unrepeated_.try_emplace(identity, index, *bug);
        }
      }
      test.outcome = Outcome::failed;
      test.message = symptom.summary;
      if (bugs_.contains(identity)) test.details += bugs_.at(identity).account;
    }
  }

  // They wait until the end, since a later trial may bring the same bug about every time.
  void announce_unrepeated() {
    for (const auto& [identity, sighting] : unrepeated_) {
      const auto& [index, bug] = sighting;
      if (bugs_.contains(identity) || !wants_more()) continue;
      announce(bug, identity, index);
      cases_[index].details += bugs_.at(identity).account;
    }
  }

  // Repeats and shrinks it. None if it was only a slow run.
  std::optional<Bug> examine(Bug bug) {
    const auto repeats = [&](const Trial& trial, sim::Duration timeout) {
      TrialResult result = workers_.run_alone(trial, {timeout, false, true});
      const bool shown = std::ranges::count(symptoms_of(trial, result), bug.symptom.fingerprint,
                                            &Symptom::fingerprint) != 0;
      if (!shown || !was_reached(trial, result)) return false;
      bug.result = std::move(result);
      return true;
    };
    const bool is_hang = bug.symptom.kind == "hang";
    show("repeating: " + bug.trial.name);
    bug.repeats = repeats(bug.trial, is_hang ? 2 * timeout_ : timeout_);
    if (!bug.repeats) return is_hang ? std::nullopt : std::optional(bug);
    show("shrinking: " + bug.trial.name);
    bug.trial = shrink(bug.trial, base_, sites_,
                       [&](const Trial& trial) { return has_time() && repeats(trial, timeout_); });
    return bug;
  }

  void announce(const Bug& bug, const std::string& identity, size_t index) {
    RunOptions repeat = options_.run;
    repeat.timeout = timeout_;
    const std::string account = save_bug(bug, repeat, options_.output);
    bugs_[identity] = {index, account};
    progress_.print(concat("bug ", bugs_.size(), ": ", indent(account, "  ").substr(2), "\n"));
  }

  void conclude() const {
    const auto seconds = std::chrono::round<std::chrono::seconds>(Clock::now() - start_).count();
    const size_t skipped = std::ranges::count(cases_, Outcome::skipped, &TestCase::outcome);
    const size_t untried = trials_.size() - done_;
    std::string text = concat(bugs_.empty() ? "no bug" : counted(bugs_.size(), "bug"), " in ",
                              counted(done_, "run"), " (", seconds, " s)");
    if (skipped > untried) text += concat("; ", skipped - untried, " never reached their fault");
    if (untried != 0) {
      text += concat("; ", untried, " more were not made", has_time() ? "" : " (see --budget)");
    }
    progress_.print(text + "\n");
    save_junit();
  }

  void save_junit() const {
    if (!options_.junit) return;
    save_file(*options_.junit,
              junit_xml("shadowverbs explore", shell_join(options_.run.command), cases_));
  }

  struct KnownBug {
    size_t first_trial;
    std::string account;
  };

  const ExploreOptions& options_;
  const Trace base_;
  const Clock::time_point start_ = Clock::now();
  Workers workers_;
  Progress progress_;
  sim::Duration timeout_{};
  std::vector<SiteAccount> sites_;
  std::vector<Trial> trials_;
  std::vector<TestCase> cases_;  // one for each trial
  size_t done_ = 0;
  std::map<std::string, KnownBug> bugs_;                      // by identity
  std::map<std::string, std::pair<size_t, Bug>> unrepeated_;  // likewise, with the trial's index
};

}  // namespace

int explore(const ExploreOptions& options) {
  bool was_interrupted = false;
  const int status = Explorer(options).run(was_interrupted);
  // A shell's loop stops only if we end by the signal.
  if (was_interrupted && std::fflush(nullptr) == 0) std::raise(SIGINT);
  return status;
}

}  // namespace sv::tools
