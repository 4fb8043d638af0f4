#include "tools/report/reporter.h"

#include <boost/range/adaptor/reversed.hpp>
#include <csignal>
#include <cstdio>

#include "sim/os/text.h"
#include "tools/cli/error.h"
#include "tools/report/collect/depths.h"
#include "tools/report/collect/endings.h"
#include "tools/report/collect/faults.h"
#include "tools/report/collect/hang.h"
#include "tools/report/collect/hosts.h"
#include "tools/report/collect/ladders.h"
#include "tools/report/collect/waits.h"
#include "tools/report/formats/files.h"
#include "tools/report/formats/pcap.h"
#include "tools/report/formats/text.h"
#include "tools/report/formats/timeline.h"
#include "tools/trace/trace.h"

namespace sv::tools {
namespace {

void print(const std::string& text) { std::fputs(text.c_str(), stderr); }

// Other statuses above 128 are a program's own, or tell of a signal that somebody sent.
bool is_crash(int status) {
  const std::array signals{SIGILL,  SIGTRAP, SIGABRT, SIGBUS, SIGFPE,
                           SIGKILL, SIGSEGV, SIGPIPE, SIGSYS};
  return std::ranges::count(signals, status - kExitSignalBase) != 0;
}

const char* verdict_for(int own_status, bool timed_out, bool has_problems) {
  if (timed_out) return "timed-out";
  if (own_status == 0) return has_problems ? "check-failed" : "passed";
  return is_crash(own_status) ? "crashed" : "failed";
}

// The earliest finding or failure; else the last refusal that the program did not get over.
std::string first_cause(const Report& report) {
  const Remark* first = nullptr;
  const auto consider = [&](const Remark& remark) {
    if (first == nullptr || remark.time_ns < first->time_ns) first = &remark;
  };
  for (const Remark& remark : report.findings) {
    if (remark.fails_run()) consider(remark);
  }
  if (report.verdict != "check-failed") {
    for (const Remark& remark : report.explanations) {
      if (remark.kind == "failure" || remark.injected) consider(remark);
    }
    for (const Remark& remark : boost::adaptors::reverse(report.explanations)) {
      if (first == nullptr && !remark.went_on) first = &remark;
    }
  }
  if (first != nullptr) return headline(*first);
  const auto crash = std::ranges::find_if(report.endings, &Ending::has_crashed);
  if (crash != report.endings.end() && report.verdict != "check-failed") return headline(*crash);
  return report.problems.empty() ? "" : report.problems.front();
}

}  // namespace

Reporter::Reporter(sim::Fabric& fabric, ReportOptions options)
    : options_(std::move(options)),
      fabric_(fabric),
      origin_(fabric),
      earlier_events_(fabric.header().log.events),
      symbols_(fabric),
      notes_(origin_, options_, symbols_) {
  if (options_.checks()) fabric.record(sim::Recording::checks);
  if (options_.sites) fabric.record(sim::Recording::sites);
  if (options_.pcap && fabric.has_wire()) fabric.record(sim::Recording::packets);
  if (wants_events()) fabric.record(sim::Recording::events);
  if (options_.checks() || wants_events() || !options_.summary.empty()) {
    fabric.header().watches_crashes = true;
  }
}

bool Reporter::wants_events() const { return !output_files(options_).empty(); }

void Reporter::poll() {
  for (Remark& remark : notes_.take_urgent()) {
    remark.count = 1;  // the tally at the end has the repeats
    print(remark_text(remark));
  }
}

void Reporter::note_endings() {
  if (!endings_) endings_ = read_endings(origin_, symbols_, options_.suppressions);
}

void Reporter::time_is_up(std::span<const pid_t> tree) {
  note_endings();
  waits_ = describe_waits(take_snapshot(origin_.fabric));
  hang_ = examine_hang(tree, origin_, symbols_, notes_.explanations(false));
  hang_.is_deadlock = is_deadlock_;
  hang_.suppressed = !hang_.threads.empty() &&
                     options_.suppressions.accepts("hang", hang_.bug, hang_.threads[0].stack);
}

Report Reporter::judge(const RunOutcome& outcome) {
  const bool is_saved = wants_events() || !options_.summary.empty();
  Report report{.release = SHADOWVERBS_VERSION,
                .command = outcome.command,
                .seed = origin_.fabric.config().seed,
                .schedule = std::string(schedule_name(origin_.fabric.config().schedule)),
                .duration_ns = origin_.elapsed(origin_.fabric.now()),
                .problems = outcome.problems,
                .findings = notes_.findings(),
                .explanations = notes_.explanations(is_saved || outcome.status != 0),
                .waits = waits_,
                .endings = endings_.value_or(std::vector<Ending>()),
                .hang = hang_};
  if (options_.require_device && report.endings.empty()) {
    report.problems.emplace_back("no process used the RDMA device");
  }
  const bool has_problems =
      std::ranges::any_of(report.findings, &Remark::fails_run) || !report.problems.empty();
  const int status = outcome.status == 0 && has_problems ? kExitCheckFailed : outcome.status;
  report.status = status;
  report.verdict = verdict_for(outcome.status, !waits_.empty(), has_problems);
  if (status != 0) {
    report.cause = first_cause(report);
    report.repeat = outcome.repeat;
  }
  if (const uint64_t lost = notes_.left_out()) {
    report.left_out.push_back("The tables of explanations and findings were full " +
                              counted(lost, "time") + ".");
  }
  return report;
}

void Reporter::add_log(Report& report, const std::vector<sim::LoggedEvent>& events) const {
  report.events_total = origin_.fabric.header().log.events - earlier_events_;
  report.events_kept = events.size();
  if (report.events_kept < report.events_total) {
    report.left_out.push_back(
        sim::concat("The log kept ", report.events_kept, " of ", report.events_total,
                    " events: the newest, and those around the first failure if there was one."));
  }
  add_decisions(report, events);
  add_ladders(report, origin_, events);
  add_depths(report, origin_, events);
}

void Reporter::print_ending(Report report, const RunOutcome& outcome) const {
  const bool ended_well = report.verdict == "passed" || report.verdict == "check-failed";
  const std::string_view leaked = sim::kChecks[static_cast<size_t>(sim::Check::objects_leaked)].id;
  if (!ended_well) {
    std::vector<Remark> unprinted = report.explanations;
    std::erase_if(unprinted, [&](const Remark& remark) { return notes_.is_urgent(remark); });
    print(explanations_text(unprinted));
  }
  for (const Remark& remark : report.findings) {
    if (remark.kind != "note" || remark.suppressed) continue;
    // A program that gives up is not expected to clear up.
    if (remark.id != leaked || ended_well) print(remark_text(remark));
  }
  // The exit status has told the rest.
  std::erase_if(report.endings, [&](const Ending& ending) {
    return !ending.has_crashed() &&
           (ended_well || std::ranges::count(outcome.children, ending.pid) != 0);
  });
  print(endings_text(report.endings) + waits_text(report) + last_events_text(report) +
        tally_text(report) + problems_text(report));
}

void Reporter::save(const Report& report, const std::vector<sim::LoggedEvent>& events) const {
  if (!options_.summary.empty()) save_report(report, options_.summary);
  for (const std::string& path : options_.reports) save_report(report, path);
  const auto admit = [&](const std::string& path, uint64_t lacking, const char* noun) {
    if (lacking != 0) print("shadowverbs: " + path + " lacks " + counted(lacking, noun) + "\n");
  };
  const uint64_t lost = report.events_total - report.events_kept;
  if (options_.timeline) {
    save_file(*options_.timeline, timeline_json(origin_, events, report));
    admit(*options_.timeline, lost, "overwritten event");
  }
  if (options_.pcap) {
    const Capture capture = capture_of(origin_, events);
    save_file(*options_.pcap, capture.file);
    admit(*options_.pcap, lost, "overwritten event");
    admit(*options_.pcap, capture.left_out, "later packet");
  }
}

int Reporter::finish(const RunOutcome& outcome) {
  notes_.end();
  note_endings();
  poll();
  Report report = judge(outcome);
  add_rules(report, origin_.fabric);
  if (options_.sites) add_sites(report, origin_.fabric, symbols_);
  std::vector<sim::LoggedEvent> events;
  if (wants_events()) {
    events = sim::read_events(origin_.fabric).events;
    std::erase_if(events, [&](const auto& event) { return event.sequence < earlier_events_; });
    add_log(report, events);
    report.hosts = read_hosts(fabric_);
  }
  print_ending(report, outcome);
  try {
    save(report, events);
  } catch (const Error& error) {
    if (report.status == 0) throw;
    print(sim::concat("shadowverbs: ", error.what(), "\n"));
  }
  return static_cast<int>(report.status);
}

}  // namespace sv::tools
