// What a run is asked to check, say and write.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/cli/command.h"
#include "tools/report/suppressions.h"

namespace sv::tools {

struct ReportOptions {
  bool verbose = false;
  bool check = false;
  std::vector<std::string> suppress;  // ids of findings; each may be a list with commas
  std::optional<std::string> suppression_file;
  Suppressions suppressions;  // what load_suppressions() made of it
  bool fail_on_leaks = false;
  std::vector<std::string> fail_on;  // ids of notes
  bool require_device = false;
  std::vector<std::string> reports;  // .json or .html
  std::optional<std::string> timeline;
  std::optional<std::string> pcap;

  // These two have no flag: `explore` sets them.
  bool sites = false;
  std::string summary;  // a JSON report that does not turn the event log on

  bool checks() const { return check || fail_on_leaks || !fail_on.empty(); }
};

// Bound to `options`.
std::vector<Option> report_flags(ReportOptions& options);
std::vector<Option> suppress_flags(ReportOptions& options);

// Call it once the flags are parsed. Throws Error.
void load_suppressions(ReportOptions& options);

std::vector<std::string> output_files(const ReportOptions& options);

// Throws Error on an unknown id or extension.
void validate(const ReportOptions& options);

bool is_suppressed(const ReportOptions& options, std::string_view id);

// The flags that bear on a run's exit status, for the command that repeats it.
std::vector<std::string> repeat_flags(const ReportOptions& options);

}  // namespace sv::tools
