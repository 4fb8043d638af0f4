#include "tools/replay/launch.h"

#include <algorithm>

#include "sim/log/notes.h"
#include "sim/os/text.h"
#include "tools/cli/installation.h"
#include "tools/cli/quote.h"
#include "tools/replay/exchange.h"
#include "tools/run/fabrics/membership.h"
#include "tools/run/process/supervisor.h"
#include "tools/run/run.h"

namespace sv::tools::replay {
namespace {

using sim::concat;

constexpr size_t kMostNotes = 5;

std::vector<std::string> flags_of(const PlayOptions& options) {
  std::vector<std::string> words = repeat_flags(options.fabric);
  if (options.device) words.insert(words.end(), {"--device", *options.device});
  if (options.gid_index) words.insert(words.end(), {"--gid-index", concat(*options.gid_index)});
  return words;
}

std::vector<std::string> command_of(const std::string& program, const std::string& scenario,
                                    const PlayOptions& options) {
  std::vector<std::string> words = flags_of(options);
  words.insert(words.begin(), {program, "replay"});
  words.insert(words.end(), {"--", scenario});
  return words;
}

bool uses_simulator(const std::vector<Step>& steps) {
  return std::any_of(steps.begin(), steps.end(), [](const Step& step) {
    const auto* repeat = std::get_if<step::Repeat>(&step.action);
    return std::holds_alternative<step::AddFault>(step.action) ||
           std::holds_alternative<step::ExpectCounter>(step.action) ||
           (repeat != nullptr && uses_simulator(repeat->steps));
  });
}

// Empty if a real device can play it.
std::string why_simulated(const Document& document, const PlayOptions& options) {
  const Trace trace = parse_trace(document.text, document.source);
  if (!trace.rules.empty() || uses_simulator(trace.steps)) return "it needs faults or counters";
  const sim::FabricConfig& config = trace.config;
  if (config.schedule != sim::Schedule::eager || config.time_scale != 1) {
    return "it sets the schedule or the time scale";
  }
  const sim::DeviceConfig claimed =
      load_trace("", {.profile = options.fabric.profile}).config.devices[0];
  const bool fits = config.devices[0] == sim::DeviceConfig{} || config.devices[0] == claimed;
  return config.device_count() == 1 && fits ? "" : "it needs devices of its own";
}

std::string explanations(const sim::Fabric& fabric) {
  std::string text;
  const std::vector<sim::ReadNote> notes = sim::read_explanations(fabric).notes;
  for (const sim::ReadNote& note : std::span(notes).last(std::min(notes.size(), kMostNotes))) {
    text += concat("\n  the device: ", note.text.view());
  }
  return text;
}

Outcome supervise(const Document& document, const PlayOptions& options, Signals& signals,
                  std::vector<Setting> environment) {
  const Exchange exchange = Exchange::offer(document.text);
  environment.push_back(exchange.setting());

  const sim::Duration timeout = parse_timeout(options.timeout);
  Supervisor supervisor(signals, {std::move(environment), timeout, [] {}, [] {}});
  const Child& child =
      supervisor.start(command_of(executable_path(), document.source, options), {});
  supervisor.wait_until([&] { return child.status.has_value(); });
  if (const int number = supervisor.last_signal()) throw Error("stopped", kExitSignalBase + number);
  if (child.status == kExitSignalBase + SIGINT)
    throw Error("interrupted", kExitSignalBase + SIGINT);

  if (supervisor.timed_out()) {
    return {document.source, Verdict::failed, "no end within " + write_duration(timeout)};
  }
  const std::optional<Outcome> answer = exchange.answer();
  if (child.status != 0 || !answer) {
    return {document.source, Verdict::error,
            concat("its process ended with status ", child.status.value_or(0))};
  }
  return {document.source, answer->verdict, answer->message};
}

}  // namespace

Trace read_scenario(const Document& document, const PlayOptions& options) {
  TraceOverrides overrides{.profile = options.fabric.profile};
  if (options.fabric.seed) overrides.seed = parse_seed(*options.fabric.seed);
  if (options.fabric.schedule) overrides.schedule = parse_schedule(*options.fabric.schedule);
  Trace trace = parse_trace(document.text, document.source, overrides);
  if (trace.steps.empty()) {
    throw TraceError(document.source +
                     ": it has no \"steps\"; it is for `shadowverbs run --trace`");
  }
  trace.config.virtual_clock = true;
  return trace;
}

Outcome launch(const Document& document, const PlayOptions& options, Signals& signals) {
  Outcome outcome;
  if (options.device) {
    const std::string reason = why_simulated(document, options);
    if (!reason.empty()) return {document.source, Verdict::skipped, reason};
    outcome = supervise(document, options, signals, {});
  } else {
    const Membership membership("", read_scenario(document, options), true);
    outcome =
        supervise(document, options, signals, settings_to_enter(membership.fabric().folder()));
    if (outcome.verdict == Verdict::failed) outcome.message += explanations(membership.fabric());
  }
  if (outcome.verdict == Verdict::failed) {
    const std::string& scenario =
        document.source.starts_with('<') ? document.text : document.source;
    outcome.message += "\n  to repeat: " + shell_join(command_of("shadowverbs", scenario, options));
  }
  return outcome;
}

}  // namespace sv::tools::replay
