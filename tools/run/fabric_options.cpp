#include "tools/run/fabric_options.h"

#include <charconv>
#include <cmath>

#include "sim/os/text.h"
#include "tools/cli/error.h"
#include "tools/trace/fields/words.h"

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

std::optional<uint64_t> parse_count(const std::optional<std::string>& text, const char* flag,
                                    uint64_t most) {
  if (!text) return std::nullopt;
  uint64_t count = 0;
  const char* const end = text->data() + text->size();
  if (std::from_chars(text->data(), end, count).ptr != end || count == 0 || count > most) {
    throw Error(sim::concat(flag, ": '", *text, "' is not a number from 1 to ", most));
  }
  return count;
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
      {"--hosts", "N", "Make a cluster of node1 to nodeN, each with devices of its own",
       &options.hosts},
      {"--nics", "K", "Give each host K devices, one on each rail", &options.nics},
      {"--rails",
       "WIRING",
       "Whether one rail can reach another (default routed)",
       &options.rails,
       {"routed", "separate"}},
      {"--network",
       "KIND",
       "What a host is to sockets (default auto)",
       &options.network,
       {"auto", "namespaces", "loopback", "own"}},
      {"--host", "NAME",
       "Start on this host. On a fabric with no list of hosts, this container becomes one",
       &options.host},
      {"--wire", "INTERFACE", "Speak RoCEv2 with other machines, on this network interface",
       &options.wire},
      {"--wire-peers", "NETWORKS", "Let only these addresses be peers, as in 10.0.0.0/24,fd00::/64",
       &options.wire_peers},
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
  if (options.wire == "") throw Error("--wire: the name is empty");
  TraceOverrides overrides{.profile = options.profile};
  try {
    if (options.seed) overrides.seed = parse_seed(*options.seed);
  } catch (const Error& error) {
    throw Error(std::string("--seed: ") + error.what());
  }
  if (options.schedule) overrides.schedule = parse_schedule(*options.schedule);
  if (options.time_scale) overrides.time_scale = parse_time_scale(*options.time_scale);
  overrides.hosts = parse_count(options.hosts, "--hosts", sim::kMaxHosts);
  overrides.nics = parse_count(options.nics, "--nics", sim::kMaxHostDevices);
  Trace trace = load_trace(options.trace.value_or(""), overrides);
  sim::FabricConfig& config = trace.config;
  if ((options.rails || options.network) && config.hosts.empty() && !options.host)
    throw Error("--rails and --network need --hosts");
  if (options.host && config.hosts.empty() && !options.name)
    throw Error("--host needs --hosts, or a --fabric to join");
  if (options.rails) config.rails_are_routed = options.rails == "routed";
  if (options.network)
    config.network =
        static_cast<sim::HostNetwork>(words::host_networks().find(*options.network).value_or(0));
  return trace;
}

}  // namespace sv::tools
