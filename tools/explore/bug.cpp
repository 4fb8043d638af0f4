#include "tools/explore/bug.h"

#include <algorithm>
#include <filesystem>

#include "sim/os/text.h"
#include "tools/cli/error.h"
#include "tools/explore/results/summary.h"
#include "tools/report/formats/files.h"
#include "tools/report/formats/text.h"

namespace sv::tools {
namespace {

using sim::concat;

constexpr size_t kLastWordsShown = 3;

std::string evidence_of(Bug bug, const Report& usual) {
  std::string text;
  for (const std::string& line : last_words(bug.result, kLastWordsShown)) {
    text += "> " + printable(line) + "\n";
  }
  Report& report = bug.result.report;
  std::erase_if(report.findings,
                [&](const Remark& remark) { return remark.bug != bug.symptom.id; });
  std::erase_if(report.explanations, [&](const Remark& remark) {
    return remark.went_on ||
           std::ranges::count(usual.explanations, remark.text, &Remark::text) != 0;
  });
  std::erase_if(report.endings, [&](const Ending& ending) {
    return ending.has_crashed() && ending.bug != bug.symptom.id &&
           std::ranges::count(usual.endings, ending.bug, &Ending::bug) != 0;
  });
  return text + evidence_text(report);
}

}  // namespace

uint64_t complexity_of(const Trial& trial) {
  constexpr uint64_t kLatestPass = 3;
  if (trial.key.empty()) return 0;
  const bool has_rule = trial.trace.rules.size() > trial.first_rule;
  if (!has_rule) return trial.trace.config.schedule == sim::Schedule::random ? 3 : 1;
  return trial.is_legal ? 2 : 3 + std::min(trial.trace.rules.back().selector.nth, kLatestPass);
}

BugRecord save_bug(Bug bug, RunOptions options, const Report& usual, const std::string& folder) {
  std::error_code failure;
  std::filesystem::create_directories(folder, failure);
  if (failure) throw system_error("cannot make " + folder, failure.value());

  const Symptom& symptom = bug.symptom;
  options.fabric = {};
  const BugRecord record{.id = symptom.id,
                         .kind = symptom.kind,
                         .summary = symptom.summary,
                         .place = symptom.place,
                         .stack = symptom.stack,
                         .trial = bug.trial.key,
                         .when = bug.trial.name,
                         .complexity = complexity_of(bug.trial),
                         .repeats = bug.repeats,
                         .evidence = evidence_of(bug, usual),
                         .run_words = repeat_words(options)};
  const std::string stem = concat(folder, "/", symptom.id);
  bug.trial.trace.description = concat(symptom.summary, " when ", bug.trial.name);
  bug.result.report.repeat = repeat_line(record, folder);
  save_file(stem + ".json", write_trace(bug.trial.trace));
  save_file(stem + ".log", bug.result.output);
  save_report(bug.result.report, stem + ".html");
  return record;
}

}  // namespace sv::tools
