#include "tools/explore/results/summary.h"

#include <algorithm>
#include <set>

#include "tools/cli/quote.h"
#include "tools/explore/trial.h"
#include "tools/report/formats/text.h"

namespace sv::tools {
namespace {

using sim::concat;

constexpr size_t kOtherWaysShown = 5;

size_t count(const Search& search, std::string_view outcome,
             std::optional<std::string_view> kind = {}) {
  return std::ranges::count_if(search.trials, [&](const TrialRecord& trial) {
    return trial.outcome == outcome && trial.kind == kind.value_or(trial.kind);
  });
}

bool has_tried_a_fault(const Search& search) {
  return std::ranges::any_of(kTrialKinds, [&](const TrialKindInfo& kind) {
    return !kind.is_legal &&
           count(search, kPassed, kind.name) + count(search, kFailed, kind.name) != 0;
  });
}

std::string table_text(const Table& table) {
  std::string text;
  for (const std::vector<std::string>& row : table) {
    constexpr size_t kFirstWidth = 10;
    text += row[0] + std::string(kFirstWidth - std::min(kFirstWidth, row[0].size()), ' ');
    for (size_t column = 1; column < row.size(); ++column) {
      const size_t width = std::max(table[0][column].size(), row[column].size()) + 2;
      text += std::string(width - row[column].size(), ' ') + row[column];
    }
    text += "\n";
  }
  return text;
}

}  // namespace

std::string repeat_line(const BugRecord& bug, const std::string& folder) {
  return concat("shadowverbs run --trace ", shell_quote(concat(folder, "/", bug.id, ".json")), " ",
                bug.run_words);
}

std::string bug_text(const Search& search, const BugRecord& bug, const std::string& folder) {
  std::string text = concat(printable(bug.summary), "\nwhen ", printable(bug.when), "\n");
  if (!bug.repeats) text += "It was not seen a second time, so it may depend on timing.\n";
  if (!bug.assumption.empty()) text += bug.assumption + "\n";
  text += bug.evidence;
  if (bug.tries != 0)
    text += concat("Its trace failed again in ", bug.failures, " of ", counted(bug.tries, "run"),
                   ".\n");
  const std::vector<std::string> ways = search.other_ways(bug);
  for (size_t index = 0; index < std::min(ways.size(), kOtherWaysShown); ++index) {
    text += concat("also when ", printable(ways[index]), "\n");
  }
  if (ways.size() > kOtherWaysShown) {
    text += concat("and in ", counted(ways.size() - kOtherWaysShown, "more way"), "\n");
  }
  return concat(text, "id: ", bug.id, "\nreport: ", folder, "/", bug.id,
                ".html\nrepeat: ", repeat_line(bug, folder), "\n");
}

std::string needs_text(const Search& search) {
  std::string text;
  std::set<std::string> said;
  for (const TrialRecord& trial : search.trials) {
    if (trial.need.empty() || !said.insert(trial.need).second) continue;
    text += concat(trial.kind == "custom" ? "note: it relies on a custom, and fails when "
                                          : "need: it does not run when ",
                   printable(trial.name), "\n  ", printable(trial.need), "\n");
  }
  return text.empty() ? "" : text + "\n";
}

Table coverage(const Search& search) {
  std::vector<std::pair<std::string_view, const char*>> columns{{kPassed, "passed"},
                                                                {kFailed, "failed"},
                                                                {kNotReached, "not reached"},
                                                                {kNotMade, "not made"},
                                                                {kLeftOut, "left out"}};
  if (search.shards > 1) columns.emplace_back(kOtherShard, "other shards");
  Table table{{"kind"}};
  for (const auto& [outcome, heading] : columns) table[0].emplace_back(heading);
  for (const TrialKindInfo& kind : kTrialKinds) {
    if (std::ranges::count(search.trials, kind.name, &TrialRecord::kind) == 0) continue;
    table.push_back({std::string(kind.name)});
    for (const auto& [outcome, heading] : columns) {
      table.back().push_back(concat(count(search, outcome, kind.name)));
    }
  }
  return table;
}

std::string conclusion(const Search& search) {
  const size_t made = std::ranges::count_if(search.trials, &TrialRecord::was_made);
  const auto seconds = std::chrono::round<std::chrono::seconds>(sim::Duration(search.duration_ns));
  std::string text = concat(search.bugs.empty() ? "no bug" : counted(search.bugs.size(), "bug"),
                            " in ", counted(made, "run"), " (", seconds.count(), " s)");
  if (search.shards > 1) text += concat(" of shard ", search.shard, "/", search.shards);
  std::set<std::string> accepted;
  for (const TrialRecord& trial : search.trials)
    accepted.insert(trial.accepted.begin(), trial.accepted.end());
  if (!accepted.empty()) text += concat("; ", accepted.size(), " accepted");
  if (const size_t unreached = count(search, kNotReached)) {
    text += concat("; ", unreached, " never reached their fault");
  }
  if (const size_t untried = count(search, kNotMade)) {
    text += concat("; ", untried, " more were not made",
                   search.cut_short_by.empty() ? "" : " (see " + search.cut_short_by + ")");
  }
  return has_tried_a_fault(search) ? text : text + "; no fault was tried";
}

std::string summary_text(const Search& search, const std::string& folder) {
  std::string text;
  size_t number = 0;
  for (const BugRecord& bug : search.bugs) {
    text +=
        concat("bug ", ++number, ": ", indent(bug_text(search, bug, folder), "  ").substr(2), "\n");
  }
  const Table table = coverage(search);
  return concat(text, needs_text(search), table.size() > 1 ? table_text(table) : "",
                conclusion(search), "\n");
}

}  // namespace sv::tools
