#include "tools/explore/explore.h"

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <deque>
#include <filesystem>
#include <map>
#include <utility>

#include "sim/os/hash.h"
#include "sim/os/text.h"
#include "tools/cli/error.h"
#include "tools/cli/quote.h"
#include "tools/explore/bug.h"
#include "tools/explore/examination.h"
#include "tools/explore/needs.h"
#include "tools/explore/plan/plan.h"
#include "tools/explore/progress.h"
#include "tools/explore/results/formats.h"
#include "tools/explore/workers.h"
#include "tools/report/formats/files.h"
#include "tools/report/places.h"
#include "tools/run/wire/wiring.h"

namespace sv::tools {
namespace {

// The interface decides the GIDs.
bool suits_wire(const Trial& trial) {
  return trial.kind != TrialKind::gid && objection_to_wire(trial.trace.config).empty();
}

using namespace std::chrono_literals;
using sim::concat;
using sim::Duration;
using Clock = std::chrono::steady_clock;

// A trial that takes this much longer than the first run has hung.
constexpr int kSlowdownAllowed = 5;
constexpr auto kSlack = 2s;
constexpr auto kLongestFirstRun = 60s;
// The first run, and one that repeats a bug, get this long even if the budget is spent.
constexpr auto kLeastTime = 2s;
constexpr int kMostExaminations = 3;  // of a bug that does not repeat

Search new_search(const ExploreOptions& options, const Trace& base) {
  const RunOptions& run = options.run;
  const std::string settings = concat(
      write_trace(base), shell_join(repeat_flags(run.pair)), run.report.check ? "checked" : "",
      shell_join(run.report.suppress), run.report.suppressions.digest(),
      options.accept_aborts ? "aborts" : "", options.selection.rank().value_or(UINT64_MAX));
  return {.release = SHADOWVERBS_VERSION,
          .command = shell_join(run.command),
          .settings = concat(sim::Hex{sim::hash_text(settings)}),
          .shard = options.selection.shard(),
          .shards = options.selection.shards()};
}

// Empty if nothing that bears on the trials does.
std::string difference(const Search& one, const Search& other) {
  if (one.command != other.command) return "its command was another";
  if (one.settings != other.settings) return "its trace, checks or suppressions were others";
  for (const auto& [module, id] : one.builds) {
    const auto same = std::ranges::find(other.builds, module, &BuildRecord::module);
    if (same != other.builds.end() && same->id != id) return module + " has been rebuilt";
  }
  return "";
}

class Explorer {
 public:
  explicit Explorer(const ExploreOptions& options)
      : options_(options),
        folder_(options.publication.folder),
        base_(load_trace(options.run.fabric)),
        workers_(options.run),
        search_(new_search(options, base_)),
        tolerance_{.suppressions = options.run.report.suppressions,
                   .accepts_aborts = options.accept_aborts} {}

  int run(bool& was_interrupted) {
    int status = 0;
    try {
      status = learn();
      if (status == 0) try_all();
    } catch (const Interrupted& interruption) {
      status = kExitSignalBase + interruption.signal;
      was_interrupted = interruption.signal == SIGINT;
    } catch (const Error& error) {
      const auto& junit = options_.publication.junit;
      if (junit) save_file(*junit, search_junit(search_, folder_, error.what()));
      throw;
    }
    // They wait until the end, since a later trial may bring the same bug about every time.
    for (const auto& [id, bug] : unrepeated_) {
      if (search_.bug(id) == nullptr && wants_more()) keep(bug);
    }
    if (time_left() <= 0s) search_.cut_short_by = "--budget";
    progress_.erase();
    // A search that got nowhere must not take the place of the one that it was to resume.
    if (options_.resume && !follower_) resume();
    const int verdict = publish(so_far(), options_.publication, keeps_state());
    return status != 0 ? status : verdict;
  }

 private:
  Duration time_left() const { return options_.budget - (Clock::now() - start_); }
  Duration within_budget(Duration wanted) const {
    return std::min<Duration>(wanted, std::max<Duration>(time_left(), kLeastTime));
  }
  Duration timeout_for(const Trial& trial) const { return timeout_ + trial.stall; }
  bool wants_more() const { return search_.bugs.size() < options_.max_bugs.value_or(UINT64_MAX); }
  bool keeps_state() const { return options_.resume || search_.shards > 1; }

  Search so_far() const {
    Search search = search_;
    // A search that resumes makes a trial's followers again only if it makes that trial again.
    for (size_t index = trials_.size(); keeps_state() && index-- > 0;) {
      const auto parent = records_.find(trials_[index].parent);
      if (trials_[index].parent.empty() ||
          search.trials[records_.at(trials_[index].key)].outcome != kNotMade)
        continue;
      search.trials[parent->second].outcome = kNotMade;
    }
    search.duration_ns += (Clock::now() - start_) / 1ns;
    return search;
  }

  void show(const std::string& activity) const {
    const size_t made = std::ranges::count_if(search_.trials, &TrialRecord::was_made);
    const size_t left = std::ranges::count(search_.trials, kNotMade, &TrialRecord::outcome);
    progress_.show(made, made + left, search_.bugs.size(), activity);
  }

  TrialRecord& record_of(const Trial& trial) { return search_.trials[records_.at(trial.key)]; }

  // A search that this one resumes may have made it already.
  void add(Trial trial, std::string_view outcome) {
    const auto known = trial.parent.empty()
                           ? search_.trials.end()
                           : std::ranges::find(search_.trials, trial.key, &TrialRecord::key);
    if (!records_.emplace(trial.key, known - search_.trials.begin()).second) return;
    if (known == search_.trials.end()) {
      search_.trials.push_back({trial.key, trial.name,
                                std::string(trial.key.empty() ? "" : info(trial.kind).name),
                                std::string(outcome)});
    }
    if (!trial.key.empty())
      (trial.parent.empty() ? planned_ : followers_).push_back(trials_.size());
    if (trial.own_rules() != 0 && options_.selection.rank())
      trial.trace.rules.back().match.party.rank = options_.selection.rank();
    trials_.push_back(std::move(trial));
  }

  // Planned trials and followers take turns.
  std::optional<size_t> next_trial() {
    while (!planned_.empty() || !followers_.empty()) {
      follows_next_ = planned_.empty() || (!follows_next_ && !followers_.empty());
      std::deque<size_t>& queue = follows_next_ ? followers_ : planned_;
      const size_t index = queue.front();
      queue.pop_front();
      if (record_of(trials_[index]).outcome == kNotMade) return index;
    }
    return {};
  }

  // The first run is trial 0. Returns its status if it failed: nothing can be learnt from there on.
  int learn() {
    add({"nothing is injected", true, base_, base_.rules.size()}, kNotMade);
    const Duration wanted = options_.run.timeout.value_or(kLongestFirstRun);
    timeout_ = within_budget(wanted);
    show("learning what the command does");
    TrialResult result = workers_.run_alone(trials_[0], {timeout_, true, true});
    const Report& report = result.report;
    const bool passed = report.verdict == "passed" || report.verdict == "check-failed";
    if (passed && !report.problems.empty()) throw Error(report.problems.front(), kExitCheckFailed);
    if (passed && report.sites.empty()) throw Error("the command never used the RDMA device");
    if (was_cut_short(result, timeout_, wanted)) {
      progress_.note(
          "the first run had not ended when --budget ran out, and is reported as a hang");
    }
    if (passed) {
      timeout_ = options_.run.timeout.value_or(std::chrono::ceil<std::chrono::seconds>(
          kSlowdownAllowed * Duration(report.duration_ns) + kSlack));
    }
    judge(0, result);
    if (!passed) return static_cast<int>(report.status);

    follower_.emplace(report);
    tolerance_.usual = std::move(result.report);
    plan();
    if (options_.resume) resume();
    return 0;
  }

  void plan() {
    const Selection& selection = options_.selection;
    selection.check_against(tolerance_.usual);
    for (const SiteAccount& site : tolerance_.usual.sites) {
      const std::string module(file_name(site.frame.module));
      if (!site.build.empty() &&
          std::ranges::count(search_.builds, module, &BuildRecord::module) == 0) {
        search_.builds.push_back({module, site.build});
      }
    }
    for (Trial& trial : plan_trials(base_, tolerance_.usual,
                                    {options_.seeds, options_.run.pair.server.has_value()})) {
      if (options_.run.fabric.wire && !suits_wire(trial)) continue;
      const std::string_view outcome = !selection.wants(trial)        ? kLeftOut
                                       : selection.is_in_shard(trial) ? kNotMade
                                                                      : kOtherShard;
      add(std::move(trial), outcome);
    }
  }

  void resume() {
    const std::string file = state_file(folder_, search_);
    if (!std::filesystem::exists(file)) return;
    Search earlier = load_search(file);
    if (const std::string reason = difference(earlier, search_); !reason.empty()) {
      return progress_.note(concat("starting afresh, and not from ", file, ": ", reason));
    }
    if (search_.builds.empty()) search_.builds = earlier.builds;
    if (follower_) std::erase_if(earlier.trials, std::not_fn(&TrialRecord::was_made));
    search_.absorb(earlier);
  }

  static bool was_cut_short(const TrialResult& result, Duration given, Duration wanted) {
    return given < wanted && result.report.verdict == "timed-out" &&
           !result.report.hang.is_deadlock;
  }

  void try_all() {
    std::map<size_t, Duration> given;
    for (;;) {
      while (workers_.running() < options_.jobs && time_left() > 0s && wants_more()) {
        const std::optional<size_t> next = next_trial();
        if (!next) break;
        const Trial& trial = trials_[*next];
        show(trial.name);
        given[*next] = std::clamp<Duration>(time_left(), 1ms, timeout_for(trial));
        workers_.start(*next, trial,
                       {given[*next], !trial.is_legal || trial.kind == TrialKind::gid});
      }
      if (workers_.running() == 0) break;
      std::vector<Workers::Finished> finished{workers_.wait()};
      // What looks like a new bug is tried again with the machine to itself.
      const Trial& trial = trials_[finished[0].tag];
      if (std::ranges::any_of(symptoms_of(trial, finished[0].result, tolerance_),
                              [&](const Symptom& symptom) { return is_news(symptom, trial); })) {
        while (workers_.running() != 0) finished.push_back(workers_.wait());
      }
      for (const auto& [index, result] : finished) {
        if (wants_more() && !was_cut_short(result, given[index], timeout_for(trials_[index])))
          judge(index, result);
      }
      if (keeps_state() && Clock::now() - last_saved_ > 1s) {
        save_state(so_far(), folder_);
        last_saved_ = Clock::now();
      }
    }
    if (!wants_more()) search_.cut_short_by = "--max-bugs";
  }

  // Whether it is a new bug, or a simpler way to one.
  bool is_news(const Symptom& symptom, const Trial& trial) {
    const BugRecord* const known = search_.bug(symptom.id);
    return !symptom.is_accepted && examinations_[symptom.id] < kMostExaminations &&
           (known == nullptr || !known->repeats || complexity_of(trial) < known->complexity);
  }

  void judge(size_t index, const TrialResult& result) {
    const Trial& trial = trials_[index];
    TrialRecord record = record_of(trial);
    record.duration_ns = result.report.duration_ns;
    record.outcome = was_reached(trial, result) ? kPassed : kNotReached;
    if (const uint64_t entries = peak_of(result.report, "gid_entries");
        entries != 0 && trial.kind == TrialKind::gid) {
      tolerance_.gid_indexes.insert(entries - 1);
    }
    std::vector<Symptom> symptoms = symptoms_of(trial, result, tolerance_);
    record.need = take_need(symptoms, trial, result, tolerance_);
    for (const Symptom& symptom : symptoms) {
      if (index == 0 && !symptom.is_accepted) {
        keep({symptom, trial, result});
      } else if (is_news(symptom, trial) && !examine({symptom, trial, result})) {
        if (time_left() <= 0s) return;
        continue;
      }
      (symptom.is_accepted ? record.accepted : record.bugs).push_back(symptom.id);
      if (!symptom.is_accepted) record.outcome = kFailed;
    }
    record_of(trial) = record;
    if (!follower_ || record.outcome != kPassed) return;
    for (Trial& further : follower_->follow(trial, result.report)) {
      if (options_.selection.wants(further)) add(std::move(further), kNotMade);
    }
  }

  // Repeats, shrinks and keeps it. False if it may have been only a slow run.
  bool examine(Bug bug) {
    bool is_first = true;
    Examination examination(bug, trials_[0], tolerance_,
                            [&](const Trial& trial, int timeouts) -> std::optional<TrialResult> {
                              if (!std::exchange(is_first, false) && time_left() <= 0s) return {};
                              const Duration wanted = timeouts * timeout_for(trial);
                              const Duration given = within_budget(wanted);
                              TrialResult result = workers_.run_alone(trial, {given, false, true});
                              if (was_cut_short(result, given, wanted)) return {};
                              return result;
                            });
    show("repeating: " + bug.trial.name);
    if (!examination.repeats()) {
      if (bug.symptom.kind == "hang" && !bug.result.report.hang.is_deadlock) return false;
      ++examinations_[bug.symptom.id];
      unrepeated_.try_emplace(bug.symptom.id, bug);
      return true;
    }
    show("shrinking: " + bug.trial.name);
    examination.simplify();
    if (time_left() > kLeastTime) examination.measure();
    keep(bug);
    return true;
  }

  void keep(const Bug& bug) {
    RunOptions repeat = options_.run;
    repeat.timeout = std::chrono::ceil<std::chrono::milliseconds>(timeout_for(bug.trial));
    const BugRecord record = save_bug(bug, repeat, base_, tolerance_.usual, folder_);
    BugRecord* const known = search_.bug(record.id);
    if (known == nullptr) progress_.note("found " + record.id);
    (known != nullptr ? *known : search_.bugs.emplace_back()) = record;
  }

  const ExploreOptions& options_;
  const std::string& folder_;
  const Trace base_;
  const Clock::time_point start_ = Clock::now();
  Clock::time_point last_saved_ = start_;
  Workers workers_;
  Progress progress_;
  Search search_;
  Tolerance tolerance_;
  Duration timeout_{};
  std::optional<Follower> follower_;  // once the first run has passed
  std::deque<Trial> trials_;
  std::map<std::string, size_t> records_;  // their places in search_.trials, by key
  std::deque<size_t> planned_;
  std::deque<size_t> followers_;
  bool follows_next_ = false;
  std::map<std::string, Bug> unrepeated_;
  std::map<std::string, int> examinations_;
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
