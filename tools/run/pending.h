// Stands in for tools/report until that exists.
#pragma once
#ifdef HAVE_REPORT
#include "tools/report/reporter.h"
#else
#include "sim/fabric/fabric.h"
#include "tools/cli/command.h"
namespace sv::tools {
struct ReportOptions {};
inline std::vector<Option> report_flags(ReportOptions&) { return {}; }
inline void validate(const ReportOptions&) {}
inline std::vector<std::string> repeat_flags(const ReportOptions&) { return {}; }
struct RunOutcome {
  std::string command, repeat;
  int status = 0;
  std::vector<std::string> problems;
};
struct Reporter {
  Reporter(sim::Fabric&, ReportOptions) {}
  void poll() {}
  void time_is_up() {}
  int finish(const RunOutcome& outcome) { return outcome.status; }
};
}  // namespace sv::tools
#endif
