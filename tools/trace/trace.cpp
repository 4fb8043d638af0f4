#include "tools/trace/trace.h"

#include "tools/trace/fields/numbers.h"
#include "tools/trace/fields/slots.h"
#include "tools/trace/fields/words.h"
#include "tools/trace/files.h"
#include "tools/trace/format/addresses.h"
#include "tools/trace/format/hosts.h"
#include "tools/trace/format/rules.h"
#include "tools/trace/format/steps.h"

namespace sv::tools {
namespace {

using json::Node;

constexpr double kLeastTimeScale = 1e-9;
constexpr double kGreatestTimeScale = 1e6;

Slot rules_slot(std::vector<sim::Rule>& rules, const Context& context) {
  return slot::list(rules, sim::kMaxRules, "rules",
                    [&context](sim::Rule& rule) { return rule_slot(rule, context); });
}

// A trace, with what its fields refer to while they are in use.
class TraceForm {
 public:
  explicit TraceForm(Trace& trace, const std::optional<std::string>& forced_profile = {})
      : trace_(trace),
        context_{trace.config, trace.source},
        scope_{context_},
        choice_{.forced = forced_profile,
                .folder = std::filesystem::path(trace.source).parent_path()} {}

  void read(const Node& root, const TraceOverrides& overrides) {
    // Rules and steps name devices, so those must come first.
    if (const json::Member* profile = root.find("profile")) {
      load_profile(profile->value, choice_.folder);
      choice_.usual = profile_beside(profile->value.text, choice_.folder);
    }
    // A file of a later version is told so, and not what is unknown in its devices.
    if (const json::Member* version = root.find("version")) {
      read_object(Node::object().add("version", version->value), {{"version", slot::version()}},
                  "a trace");
    }
    read_cluster(root, trace_.config, choice_, overrides);
    read_object(root, fields(), "a trace");
    if (!trace_.steps.empty() && !trace_.config.hosts.empty())
      root.reject("a scenario plays in one process, and so cannot have hosts");
  }

  Fields fields() {
    sim::FabricConfig& config = trace_.config;
    return Fields{
               {"$schema", slot::text(unused_), "For editors."},
               {"version", slot::version(), "It is 1.", Need::required},
               {"description", slot::text(trace_.description), "What the trace shows."},
               {"seed", slot::whole(config.seed, 0, UINT64_MAX),
                "It decides all that is left to chance."},
               {"schedule", slot::word(config.schedule, words::schedules()),
                "When the device acts."},
               {"time_scale", slot::real(config.time_scale, kLeastTimeScale, kGreatestTimeScale),
                "It multiplies ACK, RNR and connection-manager timeouts."},
               {"profile", slot::text(unused_), "The profile of each device that names none."},
           } +
           cluster_fields(config, choice_) +
           Fields{
               {"faults", faults_slot(), "The rules that are armed from the start."},
               {"steps", steps_slot(trace_.steps, scope_), "A scenario's program."},
           };
  }

 private:
  Slot faults_slot() {
    Slot slot = rules_slot(trace_.rules, context_);
    slot.read = [this, read = slot.read](const Node& node) {
      read(node);
      for (const sim::Rule& rule : trace_.rules) {
        if (!rule.name.empty()) scope_.names["rule"].emplace(rule.name.view());
      }
    };
    return slot;
  }

  Trace& trace_;
  Context context_;
  Scope scope_;
  ProfileChoice choice_;
  std::string unused_;
};

template <class Read>
auto read_flag_value(std::string_view text, Read read) {
  try {
    return read(Node::string(text));
  } catch (const json::Mistake& mistake) {
    throw TraceError(mistake.what());
  }
}

}  // namespace

Trace load_trace(const std::string& path_or_name, const TraceOverrides& overrides) {
  if (path_or_name.empty()) return parse_trace(R"({"version": 1})", "", overrides);
  const Document document = find_trace(path_or_name);
  return parse_trace(document.text, document.source, overrides);
}

Trace parse_trace(std::string_view text, const std::string& source,
                  const TraceOverrides& overrides) {
  Trace trace{.source = source};
  read_document(text, source, [&](const Node& root) {
    TraceForm(trace, overrides.profile).read(root, overrides);
  });
  trace.config.seed = overrides.seed.value_or(trace.config.seed);
  trace.config.schedule = overrides.schedule.value_or(trace.config.schedule);
  if (overrides.time_scale) {
    trace.config.time_scale = read_flag_value(
        Node::real(*overrides.time_scale).text,
        [](const Node& node) { return read_real(node, kLeastTimeScale, kGreatestTimeScale); });
  }
  return trace;
}

std::vector<sim::Rule> parse_rules(std::string_view text, const std::string& source,
                                   const sim::FabricConfig& config) {
  std::vector<sim::Rule> rules;
  const Context context{config, source};
  read_document(text, source, [&](const Node& root) {
    const json::Member* faults = root.find("faults");
    if (faults == nullptr && root.find("version") == nullptr) {
      return rules_slot(rules, context).read(root);
    }
    Trace unused{.source = source};
    TraceForm form(unused);
    Fields fields = form.fields();
    for (Field& field : fields) {
      if (field.key != "version") field.slot.read = [](const Node&) {};
    }
    read_object(root, fields, "a trace");
    if (faults != nullptr) rules_slot(rules, context).read(faults->value);
  });
  return rules;
}

std::vector<sim::Rule> load_rules(const std::string& path_or_name,
                                  const sim::FabricConfig& config) {
  const Document document = find_trace(path_or_name);
  return parse_rules(document.text, document.source, config);
}

std::string write_trace(const Trace& trace) {
  Trace copy = trace;
  Trace defaults;
  return json::indented(write_changes(TraceForm(copy).fields(), TraceForm(defaults).fields()));
}

std::string write_rule(const sim::Rule& rule, const sim::FabricConfig& config) {
  sim::Rule copy = rule;
  const Context context{config, ""};
  return json::on_one_line(rule_slot(copy, context).write());
}

std::string trace_schema(bool with_defaults) {
  Trace trace;
  Definitions parts;
  parts.with_defaults = with_defaults;
  Node schema = Node::object()
                    .add("$schema", Node::string("http://json-schema.org/draft-07/schema#"))
                    .add("title", Node::string("A shadowverbs trace, version 1"));
  const Node body = object_schema(TraceForm(trace).fields(), parts);
  schema.members.insert(schema.members.end(), body.members.begin(), body.members.end());
  return json::indented(schema.add("definitions", parts.all()));
}

sim::Schedule parse_schedule(std::string_view text) {
  return static_cast<sim::Schedule>(
      read_flag_value(text, [](const Node& node) { return words::schedules().read(node); }));
}

sim::Duration parse_duration(std::string_view text) { return read_flag_value(text, read_duration); }

sim::InterfaceAddress parse_address(std::string_view text) {
  return read_flag_value(text, read_address);
}

uint64_t parse_seed(std::string_view text) {
  return read_flag_value(text, [](const Node& node) { return read_whole(node, 0, UINT64_MAX); });
}

std::string_view schedule_name(sim::Schedule schedule) {
  return words::schedules().name(static_cast<uint32_t>(schedule));
}

std::string write_duration(sim::Duration duration) { return duration_text(duration); }

}  // namespace sv::tools
