#include "tools/explore/plan/plan.h"

#include "tools/explore/plan/trial_list.h"

namespace sv::tools {
namespace {

constexpr size_t kMostFaults = 3;

// A timing and a fault in turn, so that a short search has some of each. If the faults are fewer,
// they are spread among the timings.
std::vector<Trial> interleaved(std::vector<Trial> timings, std::vector<Trial> faults) {
  std::vector<Trial> all;
  const size_t span = std::max(timings.size(), faults.size());
  for (size_t step = 0, taken = 0; step < span; ++step) {
    if (step < timings.size()) all.push_back(std::move(timings[step]));
    if (taken < (step + 1) * faults.size() / span) all.push_back(std::move(faults[taken++]));
  }
  return all;
}

std::vector<Trial> in_rounds(TrialList& list,
                             std::initializer_list<std::vector<void (*)(TrialList&)>> rounds) {
  std::vector<Trial> all;
  for (const auto& round : rounds) {
    for (const auto add : round) add(list);
    std::ranges::move(list.take(), std::back_inserter(all));
  }
  return all;
}

}  // namespace

std::vector<Trial> plan_trials(const Trace& base, const Report& first_run,
                               const PlanOptions& options) {
  TrialList list(base, first_run, options);
  std::vector<Trial> timings =
      in_rounds(list, {{add_timings, add_devices}, {add_more_timings, add_more_devices}});
  std::vector<Trial> faults = in_rounds(list, {{add_faults}, {add_more_faults}});
  // These are made only when asked for, and must not take the turns of those that always are.
  const auto is_usual = [](const Trial& trial) { return trial.kind != TrialKind::infallible; };
  std::stable_partition(faults.begin(), faults.end(), is_usual);
  return interleaved(std::move(timings), std::move(faults));
}

Follower::Follower(const Report& first_run) {
  for (const SiteAccount& site : first_run.sites) passes_[""][key_of(site)] = site.count;
}

std::vector<Trial> Follower::follow(const Trial& trial, const Report& run) {
  if (trial.is_legal || trial.own_rules() >= kMostFaults) return {};
  TrialList list(trial.trace, run);
  Passes& before = passes_[trial.parent];
  for (const SiteAccount& site : run.sites) {
    const std::string key = key_of(site);
    if (site.count <= before[key] || !followed_.insert(sim::concat(trial.own_rules(), key)).second)
      continue;
    // Where the fault was, the next pass is the second try.
    add_failures(
        list, site,
        1 + (key == key_of(trial.site) ? trial.trace.rules.back().selector.nth : before[key]));
  }
  std::vector<Trial> further = list.take();
  std::erase_if(further, [](const Trial& each) { return each.kind == TrialKind::infallible; });
  for (Trial& each : further) {
    each.name = trial.name + ", and then " + each.name;
    each.key = trial.key + ", then " + each.key;
    each.parent = trial.key;
    each.first_rule = trial.first_rule;
    each.stall = trial.stall;
  }
  if (!further.empty()) {
    for (const SiteAccount& site : run.sites) passes_[trial.key][key_of(site)] = site.count;
  }
  return further;
}

}  // namespace sv::tools
