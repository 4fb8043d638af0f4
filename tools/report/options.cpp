#include "tools/report/options.h"

#include <algorithm>

#include "sim/log/checks.h"
#include "tools/cli/error.h"
#include "tools/report/formats/files.h"
#include "tools/trace/fields/vocabulary.h"

namespace sv::tools {
namespace {

std::vector<std::string_view> suppressed_ids(const ReportOptions& options) {
  std::vector<std::string_view> ids;
  for (std::string_view list : options.suppress) {
    while (!list.empty()) {
      const size_t end = std::min(list.find(','), list.size());
      if (end != 0) ids.push_back(list.substr(0, end));
      list.remove_prefix(std::min(end + 1, list.size()));
    }
  }
  return ids;
}

std::vector<std::string> note_ids() {
  std::vector<std::string> ids;
  for (const sim::CheckInfo& check : sim::kChecks) {
    if (!check.fails_run) ids.emplace_back(check.id);
  }
  return ids;
}

}  // namespace

std::vector<Option> suppress_flags(ReportOptions& options) {
  return {
      {"--suppress", "ID", "Ignore these findings (repeatable, or a list with commas)",
       &options.suppress},
      {"--suppressions", "FILE", "Accept the findings, crashes and hangs that this file lists",
       &options.suppression_file},
  };
}

void load_suppressions(ReportOptions& options) {
  if (const auto& path = options.suppression_file) {
    options.suppressions = Suppressions(load_file(*path), *path);
  }
}

std::vector<Option> report_flags(ReportOptions& options) {
  return {
      {"-v,--verbose", "", "Explain refused verbs and failed completions as they happen",
       &options.verbose},
      {"--check", "", "Find misuse that hardware tolerates; a finding gives exit status 66",
       &options.check},
      suppress_flags(options)[0],
      suppress_flags(options)[1],
      {"--fail-on-leaks", "", "As --check, and verbs objects that are left over fail the run too",
       &options.fail_on_leaks},
      {"--fail-on", "NOTE", "As --check, and this note fails the run too (repeatable)",
       &options.fail_on, note_ids()},
      {"--require-device", "", "Give exit status 66 if no process used the device",
       &options.require_device},
      {"--report", "FILE", "Write a report: FILE.json or FILE.html (repeatable)", &options.reports},
      {"--timeline", "FILE", "Write the events as a trace that Perfetto opens", &options.timeline},
      {"--pcap", "FILE", "Write the packets as RoCEv2, for Wireshark", &options.pcap},
  };
}

void validate(const ReportOptions& options) {
  std::vector<std::string_view> known;
  known.reserve(sim::kChecks.size());
  for (const sim::CheckInfo& check : sim::kChecks) known.push_back(check.id);
  for (const std::string_view id : suppressed_ids(options)) {
    if (std::ranges::find(known, id) == known.end()) {
      throw Error("--suppress: " + unknown("finding", id, known));
    }
  }
  for (const std::string& path : options.reports) format_of(path);
}

std::vector<std::string> output_files(const ReportOptions& options) {
  std::vector<std::string> files = options.reports;
  if (options.timeline) files.push_back(*options.timeline);
  if (options.pcap) files.push_back(*options.pcap);
  return files;
}

bool is_suppressed(const ReportOptions& options, std::string_view id) {
  const std::vector<std::string_view> ids = suppressed_ids(options);
  return std::ranges::find(ids, id) != ids.end();
}

std::vector<std::string> repeat_flags(const ReportOptions& options) {
  std::vector<std::string> flags;
  if (options.check) flags.emplace_back("--check");
  for (const std::string& list : options.suppress) flags.insert(flags.end(), {"--suppress", list});
  if (options.suppression_file)
    flags.insert(flags.end(), {"--suppressions", *options.suppression_file});
  if (options.fail_on_leaks) flags.emplace_back("--fail-on-leaks");
  for (const std::string& id : options.fail_on) flags.insert(flags.end(), {"--fail-on", id});
  if (options.require_device) flags.emplace_back("--require-device");
  return flags;
}

}  // namespace sv::tools
