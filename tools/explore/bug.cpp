#include "tools/explore/bug.h"

#include <algorithm>
#include <filesystem>

#include "sim/config/freedoms.h"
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

// Shrinking has left only the behaviours that matter.
std::string assumption_of(const Trial& trial, const Trace& base) {
  if (trial.key.empty()) return "";
  std::string habits;
  for (const sim::Freedom& freedom : sim::kFreedoms) {
    if (trial.kind == TrialKind::schedule &&
        trial.trace.config.devices[0].behaviour.*freedom.is_taken &&
        !(base.config.devices[0].behaviour.*freedom.is_taken)) {
      habits += concat(" ", freedom.help);
    }
  }
  return habits.empty() ? concat("The program assumes that ", info(trial.kind).assumption, ".")
                        : "The program assumes that this never happens:" + habits;
}

}  // namespace

uint64_t complexity_of(const Trial& trial) {
  constexpr uint64_t kLatestPass = 3;
  if (trial.key.empty()) return 0;
  if (trial.own_rules() == 0)
    return trial.kind != TrialKind::schedule || is_random(trial.trace.config.schedule) ? 3 : 1;
  if (trial.is_legal) return trial.trace.rules.back().selector.probability < 1 ? 3 : 2;
  return kLatestPass * trial.own_rules() +
         std::clamp<uint64_t>(trial.trace.rules.back().selector.nth, 1, kLatestPass);
}

BugRecord save_bug(Bug bug, RunOptions options, const Trace& base, const Report& usual,
                   const std::string& folder) {
  std::error_code failure;
  std::filesystem::create_directories(folder, failure);
  if (failure) throw system_error("cannot make " + folder, failure.value());

  const Symptom& symptom = bug.symptom;
  options.fabric = options.fabric.placement();
  if (symptom.kind == "receives-dwindle") options.report.fail_on.push_back(symptom.kind);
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
                         .run_words = repeat_words(options),
                         .assumption = assumption_of(bug.trial, base),
                         .tries = bug.tries,
                         .failures = bug.failures};
  const std::string stem = concat(folder, "/", symptom.id);
  bug.trial.trace.description = concat(symptom.summary, " when ", bug.trial.name);
  bug.result.report.repeat = repeat_line(record, folder);
  save_file(stem + ".json", write_trace(bug.trial.trace));
  save_file(stem + ".log", bug.result.output);
  save_report(bug.result.report, stem + ".html");
  return record;
}

}  // namespace sv::tools
