#include "tools/explore/bug.h"

#include <filesystem>

#include "sim/os/hash.h"
#include "sim/os/text.h"
#include "tools/cli/error.h"
#include "tools/report/formats/files.h"
#include "tools/report/formats/text.h"

namespace sv::tools {
namespace {

using sim::concat;

constexpr size_t kLastWordsShown = 3;

}  // namespace

std::string save_bug(Bug bug, RunOptions options, const std::string& folder) {
  std::error_code failure;
  std::filesystem::create_directories(folder, failure);
  if (failure) throw system_error("cannot make " + folder, failure.value());

  Trace& trace = bug.trial.trace;
  const uint64_t hash =
      sim::mix(sim::hash_text(write_trace(trace)), sim::hash_text(bug.symptom.fingerprint),
               sim::hash_text(bug.result.report.command));
  const std::string stem = concat(folder, "/", bug.symptom.kind, "-",
                                  concat(sim::Hex{hash | uint64_t{1} << 63}).substr(12));
  trace.description = concat(bug.symptom.summary, " when ", bug.trial.name);
  options.fabric = {.trace = stem + ".json"};
  Report& report = bug.result.report;
  report.repeat = repeat_line(options);
  save_file(stem + ".json", write_trace(trace));
  save_file(stem + ".log", bug.result.output);
  save_report(report, stem + ".html");

  std::string text = printable(trace.description) + "\n";
  if (!bug.repeats)
    text += "It did not show again under the same trace, so it depends on timing.\n";
  for (const std::string& line : last_words(bug.result, kLastWordsShown)) {
    text += "> " + printable(line) + "\n";
  }
  std::erase_if(report.findings, [](const Remark& remark) { return remark.kind == "note"; });
  return concat(text, evidence_text(report), "report: ", stem, ".html\nrepeat: ", report.repeat,
                "\n");
}

}  // namespace sv::tools
