#include "tools/explore/results/search.h"

#include <filesystem>
#include <map>

#include "tools/report/formats/files.h"
#include "tools/report/formats/records.h"

namespace sv::tools {

constexpr RecordFormat kFormat{"search", 1};

// clang-format off
void keys(TrialRecord& record, auto visit) {
  KEY(key); KEY(name); KEY(kind); KEY(outcome); KEY(duration_ns); KEY(bugs); KEY(accepted);
  LATER_KEY(need);
}
void keys(BugRecord& record, auto visit) {
  KEY(id); KEY(kind); KEY(summary); KEY(place); KEY(stack); KEY(trial); KEY(when); KEY(complexity);
  KEY(repeats); KEY(evidence); KEY(run_words); LATER_KEY(assumption); LATER_KEY(tries);
  LATER_KEY(failures);
}
void keys(BuildRecord& record, auto visit) { KEY(module); KEY(id); }
void keys(Search& record, auto visit) {
  KEY(release); KEY(command); KEY(settings); KEY(builds); KEY(shard); KEY(shards); KEY(duration_ns);
  KEY(cut_short_by); KEY(trials); KEY(bugs);
}
// clang-format on

BugRecord* Search::bug(std::string_view id) {
  const auto found = std::ranges::find(bugs, id, &BugRecord::id);
  return found != bugs.end() ? &*found : nullptr;
}

bool Search::is_complete() const {
  return std::ranges::count(trials, kNotMade, &TrialRecord::outcome) == 0;
}

std::vector<std::string> Search::other_ways(const BugRecord& bug) const {
  std::vector<std::string> names;
  for (const TrialRecord& trial : trials) {
    if (trial.key != bug.trial && std::ranges::count(trial.bugs, bug.id) != 0) {
      names.push_back(trial.name);
    }
  }
  return names;
}

std::vector<std::string> Search::absorb(const Search& other) {
  const auto weight = [](const TrialRecord& trial) {
    constexpr std::array kOrder{kLeftOut, kOtherShard, kNotMade, kNotReached, kPassed, kFailed};
    return std::ranges::find(kOrder, trial.outcome) - kOrder.begin();
  };
  std::map<std::string, size_t> places;
  for (size_t index = 0; index < trials.size(); ++index) places[trials[index].key] = index;
  for (const TrialRecord& trial : other.trials) {
    const auto [place, is_new] = places.try_emplace(trial.key, trials.size());
    if (is_new) trials.push_back(trial);
    if (weight(trial) > weight(trials[place->second])) trials[place->second] = trial;
  }
  std::vector<std::string> taken;
  for (const BugRecord& theirs : other.bugs) {
    BugRecord* const ours = bug(theirs.id);
    if (ours != nullptr && std::pair(!ours->repeats, ours->complexity) <=
                               std::pair(!theirs.repeats, theirs.complexity)) {
      continue;
    }
    (ours != nullptr ? *ours : bugs.emplace_back()) = theirs;
    taken.push_back(theirs.id);
  }
  duration_ns += other.duration_ns;
  return taken;
}

// A search that is killed as it writes must leave the last state whole.
void save_search(const Search& search, const std::string& path) {
  save_file(path + ".new", record_json(search, kFormat));
  std::filesystem::rename(path + ".new", path);
}

Search load_search(const std::string& path) {
  auto search = parse_record<Search>(load_file(path), path, kFormat);
  for (const BugRecord& bug : search.bugs) {
    if (bug.id.empty() ||
        bug.id.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") != std::string::npos) {
      throw Error(path + ": " + json::in_quotes(bug.id) + " is not a bug's id");
    }
  }
  return search;
}

}  // namespace sv::tools
