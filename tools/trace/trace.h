// Reading and writing traces. Every reader throws TraceError on bad input.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sim/config/config.h"
#include "sim/config/rule.h"
#include "tools/trace/error.h"
#include "tools/trace/step.h"

namespace sv::tools {

struct Trace {
  std::string source;  // the path or shipped name that it was read from
  std::string description;
  sim::FabricConfig config;
  std::vector<sim::Rule> rules;
  std::vector<Step> steps;  // a scenario's program
};

// What flags put in place of a trace's keys.
struct TraceOverrides {
  std::optional<uint64_t> seed;
  std::optional<sim::Schedule> schedule;
  std::optional<std::string> profile;  // a shipped name or a path; it applies to every device
  std::optional<double> time_scale;
  std::optional<uint64_t> hosts;
  std::optional<uint64_t> nics;
};

// Takes a path, a shipped name or JSON text itself. An empty string gives the trace that has
// nothing but a version.
Trace load_trace(const std::string& path_or_name, const TraceOverrides& overrides = {});

// `source` is what messages call the text.
Trace parse_trace(std::string_view text, const std::string& source,
                  const TraceOverrides& overrides = {});

// Reads one rule, a list of rules, or the `faults` of a trace, for the devices of `config`.
std::vector<sim::Rule> parse_rules(std::string_view text, const std::string& source,
                                   const sim::FabricConfig& config);

// The same, from a path, a shipped name or JSON text.
std::vector<sim::Rule> load_rules(const std::string& path_or_name, const sim::FabricConfig& config);

// JSON that reads back as the same trace, with all that is at its default left out.
std::string write_trace(const Trace& trace);

// The same for one rule, on one line.
std::string write_rule(const sim::Rule& rule, const sim::FabricConfig& config);

// Adds it to a fabric that has no devices but those of its hosts.
void add_host(sim::FabricConfig& config, std::string_view name,
              const std::vector<sim::DeviceConfig>& devices);
// Empty if it can name one.
std::string fault_in_host_name(std::string_view name);

// The JSON Schema of a trace, made from the tables that read one.
std::string trace_schema(bool with_defaults = false);

// For flags: these read a value as a trace would.
sim::Schedule parse_schedule(std::string_view text);
sim::Duration parse_duration(std::string_view text);
sim::InterfaceAddress parse_address(std::string_view text);
uint64_t parse_seed(std::string_view text);

std::string_view schedule_name(sim::Schedule schedule);
std::string write_duration(sim::Duration duration);

}  // namespace sv::tools
