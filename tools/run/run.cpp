#include "tools/run/run.h"

#include <cstdio>
#include <filesystem>

#include "sim/faults/impairments.h"
#include "tools/cli/error.h"
#include "tools/cli/outputs.h"
#include "tools/cli/quote.h"
#include "tools/report/reporter.h"
#include "tools/run/fabrics/membership.h"
#include "tools/run/hosts/cluster.h"
#include "tools/run/process/program.h"
#include "tools/run/process/supervisor.h"
#include "tools/run/wire/wiring.h"

namespace sv::tools {
namespace {

void say(const std::string& text) { std::fprintf(stderr, "shadowverbs: %s\n", text.c_str()); }

// Only a warning: a static launcher can still start programs that are served.
void warn_if_unserved(const std::string& name) {
  const std::string path = find_program(name);
  const std::string reason = path.empty() ? "" : why_unserved(path);
  if (!reason.empty()) say("warning: " + reason);
}

bool can_be_read_again(const std::string& trace) {
  std::error_code not_a_path;
  return trace != "-" && trace != "/dev/stdin" && !std::filesystem::is_other(trace, not_a_path);
}

// A process that has outlived the command may be about to crash, or to end by itself.
void end_trial(Supervisor& supervisor, const sim::Fabric& fabric) {
  supervisor.wait_until([&] { return !has_live_process(fabric); }, std::chrono::milliseconds(500));
  supervisor.stop_all();
}

void supervise(const RunOptions& options, Signals& signals, const Membership& membership,
               Reporter& reporter, RunOutcome& outcome) {
  sim::Fabric& fabric = membership.fabric();
  // A host that is frozen cannot thaw itself.
  const auto on_tick = [&] {
    if (fabric.is_cluster()) tend_impairments(fabric);
    reporter.poll();
  };
  Supervisor::Plan plan{.environment = settings_to_enter(fabric.folder()),
                        .timeout = options.timeout,
                        .on_tick = on_tick,
                        .on_stop = [&] { reporter.note_endings(); }};
  plan.environment.push_back(setting_for_run(reporter.run()));
  std::ranges::move(prepare_host(fabric, membership.host()), std::back_inserter(plan.environment));
  plan.on_timeout = [&](std::span<const pid_t> tree, bool is_deadlock) {
    reporter.time_is_up(tree);
    if (is_deadlock) return;
    say("timed out after " + write_duration(options.timeout.value_or(sim::Duration{})));
  };
  if (options.is_trial) {
    plan.is_deadlocked = [&](std::span<const pid_t> tree) { return reporter.is_deadlocked(tree); };
  }
  Supervisor supervisor(signals, plan);
  warn_if_unserved(options.command[0]);
  if (const auto& server = options.pair.server) {
    warn_if_unserved(server->substr(0, server->find(' ')));
    outcome.status = run_pair(supervisor, fabric, membership.host(), options.pair, options.command);
  } else {
    const Child& child = supervisor.start(on_host(fabric, membership.host(), options.command), {});
    supervisor.wait_until(
        [&] { return child.status || (options.is_trial && supervisor.last_signal() != 0); });
    outcome.status = child.status.value_or(0);
  }
  if (supervisor.timed_out()) outcome.status = kExitTimedOut;
  for (const Child& child : supervisor.children()) outcome.children.push_back(child.pid);
  if (options.is_trial) {
    end_trial(supervisor, fabric);
  } else if (!supervisor.timed_out()) {
    membership.leave_to(supervisor.processes());
  }
}

}  // namespace

int run(const RunOptions& options) {
  if (options.command.empty()) throw Error("no command to run: give it after --");
  validate(options.pair);
  validate(options.report);
  claim_outputs(output_files(options.report), input_files(options));
  const Trace trace = options.trace ? *options.trace : load_trace(options.fabric);

  Trace placed = trace;
  placed.config = wired(trace.config, options.fabric);
  // A trial must not meet another run's rules, so it needs the port for itself.
  const bool shares_port = options.fabric.wire && !options.is_trial;

  Signals signals;
  Membership membership(
      options.fabric.name.value_or(shares_port ? fabric_name_for(placed.config.wire) : ""), placed,
      options.fabric.profile.has_value(), options.fabric.host);
  Reporter reporter(membership.fabric(), options.report);
  RunOutcome outcome{.command = shell_join(options.command)};
  supervise(options, signals, membership, reporter, outcome);
  signals.imitate(outcome.status);
  for (const std::string& reason : take_unserved(membership.fabric().folder())) {
    if (outcome.status != 0) say(reason);
  }

  outcome.problems = membership.leave();
  RunOptions again = options;
  if (!can_be_read_again(options.fabric.trace.value_or(""))) again.trace = trace;
  outcome.repeat = options.repeat ? *options.repeat : repeat_line(again);
  const int status = reporter.finish(outcome);
  if (status != 0 && !outcome.repeat.empty()) {
    say("failed with status " + std::to_string(status) + "; to repeat: " + outcome.repeat);
  }
  return status;
}

std::vector<std::string> input_files(const RunOptions& options) {
  return {options.fabric.trace.value_or(""), options.fabric.profile.value_or(""),
          options.report.suppression_file.value_or(""), options.command.at(0)};
}

std::string repeat_line(const RunOptions& options) {
  return "shadowverbs run " + repeat_words(options);
}

std::string repeat_words(const RunOptions& options) {
  std::vector<std::string> words;
  const auto add = [&](const std::vector<std::string>& more) {
    words.insert(words.end(), more.begin(), more.end());
  };
  if (options.trace) {
    FabricOptions fabric = options.fabric.placement();
    fabric.trace = write_trace(*options.trace);
    add(repeat_flags(fabric));
  } else {
    add(repeat_flags(options.fabric));
  }
  add(repeat_flags(options.report));
  if (options.timeout) add({"--timeout", write_duration(*options.timeout)});
  add(repeat_flags(options.pair));
  add({"--"});
  add(options.command);
  return shell_join(words);
}

sim::Duration parse_timeout(const std::string& text, const std::string& flag) {
  const bool has_unit = text.find_first_not_of("0123456789.") != std::string::npos;
  try {
    const sim::Duration timeout = parse_duration(has_unit ? text : text + "s");
    if (timeout > sim::Duration::zero()) return timeout;
  } catch (const Error&) {
    // Its message is about a trace, where a number needs a unit.
  }
  throw Error(flag + ": '" + text + "' is not a duration above 0, such as 30, 500ms or 2min");
}

}  // namespace sv::tools
