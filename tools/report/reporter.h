// Watches a fabric during a run, and gives the account of it.
#pragma once

#include "sim/fabric/fabric.h"
#include "sim/log/event_log.h"
#include "tools/report/collect/notes.h"
#include "tools/report/options.h"
#include "tools/report/report.h"

namespace sv::tools {

struct RunOutcome {
  std::string command;                // as a shell would take it
  std::string repeat;                 // the command that repeats the run; may be empty
  int status = 0;                     // the command's own, as a shell gives it
  std::vector<std::string> problems;  // rules that never fired and the like; the caller prints them
};

// All that it prints goes to standard error.
class Reporter {
 public:
  // Make it before the command starts: it turns on what the device must record.
  Reporter(sim::Fabric& fabric, ReportOptions options);
  Reporter(const Reporter&) = delete;
  Reporter& operator=(const Reporter&) = delete;

  // Prints what is new and should not wait. It is cheap: call it every 50 ms or so.
  void poll();

  // Call it when time is up, before the command is killed.
  void time_is_up();

  // Prints the rest and writes the files. Returns the run's exit status, which is
  // kExitCheckFailed if the command passed and there is a finding or a problem.
  int finish(const RunOutcome& outcome);

 private:
  Report judge(const RunOutcome& outcome);
  void print_ending(const Report& report) const;
  void add_log(Report& report, const std::vector<sim::LoggedEvent>& events) const;
  void save(const Report& report, const std::vector<sim::LoggedEvent>& events) const;
  bool wants_events() const;

  ReportOptions options_;
  Origin origin_;
  uint64_t earlier_events_;
  Symbols symbols_;
  NoteReader notes_;
  std::vector<std::string> waits_;  // empty unless time was up
};

}  // namespace sv::tools
