// Watches a fabric during a run, and gives the account of it.
#pragma once

#include "sim/fabric/fabric.h"
#include "sim/log/event_log.h"
#include "tools/report/collect/deadlock.h"
#include "tools/report/collect/notes.h"
#include "tools/report/options.h"
#include "tools/report/report.h"

namespace sv::tools {

struct RunOutcome {
  std::string command;                // as a shell would take it
  std::string repeat;                 // the command that repeats the run; may be empty
  int status = 0;                     // the command's own, as a shell gives it
  std::vector<std::string> problems;  // rules that never fired and the like
  std::vector<pid_t> children;        // whose ends the status tells of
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

  uint32_t run() const { return origin_.run; }
  bool is_deadlocked(std::span<const pid_t> tree) {
    return is_deadlock_ = deadlock_.is_deadlocked(tree);
  }

  // Call them before the command is stopped: what happens to it from then on is our doing.
  void time_is_up(std::span<const pid_t> tree);
  void note_endings();

  // Prints the rest and writes the files. Returns the run's exit status, which is
  // kExitCheckFailed if the command passed and there is a finding or a problem.
  int finish(const RunOutcome& outcome);

 private:
  Report judge(const RunOutcome& outcome);
  void print_ending(Report report, const RunOutcome& outcome) const;
  void add_log(Report& report, const std::vector<sim::LoggedEvent>& events) const;
  void save(const Report& report, const std::vector<sim::LoggedEvent>& events) const;
  bool wants_events() const;

  ReportOptions options_;
  sim::Fabric& fabric_;
  Origin origin_;
  uint64_t earlier_events_;
  Symbols symbols_;
  NoteReader notes_;
  DeadlockWatch deadlock_{origin_};
  bool is_deadlock_ = false;
  std::vector<std::string> waits_;  // empty unless time was up
  Hang hang_;
  std::optional<std::vector<Ending>> endings_;
};

}  // namespace sv::tools
