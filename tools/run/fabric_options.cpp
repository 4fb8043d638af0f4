#include "tools/run/fabric_options.h"

#include <charconv>
#include <cmath>

#include "tools/cli/error.h"

namespace sv::tools {
namespace {

double parse_time_scale(const std::string& text) {
  double scale = 0;
  const char* const end = text.data() + text.size();
  if (std::from_chars(text.data(), end, scale).ptr != end || !std::isfinite(scale) || scale <= 0) {
    throw Error("--time-scale: '" + text + "' is not a number above 0");
  }
  return scale;
}

}  // namespace

std::vector<Option> fabric_flags(FabricOptions& options) {
  return {
      {"--trace", "FILE", "The faults and devices: a file, a shipped trace's name, or JSON text",
       &options.trace},
      {"--fabric", "NAME", "Share a fabric with your other runs that give this name",
       &options.name},
      {"--profile", "NAME", "The kind of device to imitate: a shipped profile or a file",
       &options.profile},
      {"--schedule",
       "WHEN",
       "When the device acts",
       &options.schedule,
       {"eager", "lazy", "random", "chaos"}},
      {"--seed", "N", "The seed of all chance", &options.seed},
      {"--time-scale", "FACTOR", "Multiplies the device's ACK, RNR and connection timeouts",
       &options.time_scale},
  };
}

std::vector<std::string> repeat_flags(const FabricOptions& options) {
  FabricOptions copy = options;
  std::vector<std::string> words;
  for (const Option& flag : fabric_flags(copy)) {
    const auto& value = *std::get<std::optional<std::string>*>(flag.target);
    if (value) words.insert(words.end(), {flag.names, *value});
  }
  return words;
}

Trace load_trace(const FabricOptions& options) {
  // An unset shell variable must not quietly give a run without faults, or a private fabric.
  if (options.trace == "") throw Error("--trace: the name is empty");
  if (options.name == "") throw Error("--fabric: the name is empty");
  TraceOverrides overrides{.profile = options.profile};
  try {
    if (options.seed) overrides.seed = parse_seed(*options.seed);
  } catch (const Error& error) {
    throw Error(std::string("--seed: ") + error.what());
  }
  if (options.schedule) overrides.schedule = parse_schedule(*options.schedule);
  if (options.time_scale) overrides.time_scale = parse_time_scale(*options.time_scale);
  return load_trace(options.trace.value_or(""), overrides);
}

}  // namespace sv::tools
