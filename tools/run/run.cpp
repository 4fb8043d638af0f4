#include "tools/run/run.h"

#include <cstdio>
#include <filesystem>

#include "tools/cli/error.h"
#include "tools/cli/outputs.h"
#include "tools/cli/quote.h"
#include "tools/report/reporter.h"
#include "tools/run/fabrics/membership.h"
#include "tools/run/process/program.h"
#include "tools/run/process/supervisor.h"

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

int supervise(const RunOptions& options, Signals& signals, sim::Fabric& fabric,
              Reporter& reporter) {
  const auto on_timeout = [&] {
    say("timed out after " + write_duration(options.timeout.value_or(sim::Duration{})));
    reporter.time_is_up();
  };
  Supervisor supervisor(signals, {.environment = settings_to_enter(fabric.folder()),
                                  .timeout = options.timeout,
                                  .on_tick = [&] { reporter.poll(); },
                                  .on_timeout = on_timeout});
  warn_if_unserved(options.command[0]);
  int status = 0;
  if (const auto& server = options.pair.server) {
    warn_if_unserved(server->substr(0, server->find(' ')));
    status = run_pair(supervisor, fabric, options.pair, options.command);
  } else {
    const Child& child = supervisor.start(options.command, {});
    supervisor.wait_until([&] { return child.status.has_value(); });
    status = child.status.value_or(0);
  }
  return supervisor.timed_out() ? kExitTimedOut : status;
}

}  // namespace

int run(const RunOptions& options) {
  if (options.command.empty()) throw Error("no command to run: give it after --");
  validate(options.pair);
  validate(options.report);
  claim_outputs(output_files(options.report), input_files(options));
  const Trace trace = options.trace ? *options.trace : load_trace(options.fabric);

  Signals signals;
  Membership membership(options.fabric.name.value_or(""), trace,
                        options.fabric.profile.has_value());
  Reporter reporter(membership.fabric(), options.report);
  RunOutcome outcome{.command = shell_join(options.command)};
  outcome.status = supervise(options, signals, membership.fabric(), reporter);
  signals.imitate(outcome.status);
  for (const std::string& reason : take_unserved(membership.fabric().folder())) {
    if (outcome.status != 0) say(reason);
  }

  outcome.problems = membership.leave();
  RunOptions again = options;
  if (!can_be_read_again(options.fabric.trace.value_or(""))) again.trace = trace;
  outcome.repeat = options.repeat ? *options.repeat : repeat_line(again);
  const int status = reporter.finish(outcome);
  for (const std::string& problem : outcome.problems) say(problem);
  if (status != 0 && !outcome.repeat.empty()) {
    say("failed with status " + std::to_string(status) + "; to repeat: " + outcome.repeat);
  }
  return status;
}

std::vector<std::string> input_files(const RunOptions& options) {
  return {options.fabric.trace.value_or(""), options.fabric.profile.value_or(""),
          options.command.at(0)};
}

std::string repeat_line(const RunOptions& options) {
  std::vector<std::string> words{"shadowverbs", "run"};
  const auto add = [&](const std::vector<std::string>& more) {
    words.insert(words.end(), more.begin(), more.end());
  };
  if (options.trace) {
    add(repeat_flags(FabricOptions{write_trace(*options.trace), options.fabric.name}));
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
