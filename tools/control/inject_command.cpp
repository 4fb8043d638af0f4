// `shadowverbs inject`.
#include <cstdio>

#include "sim/os/error.h"
#include "tools/cli/command.h"
#include "tools/control/fabric_access.h"
#include "tools/run/fabrics/store.h"
#include "tools/run/run.h"
#include "tools/trace/fields/vocabulary.h"

namespace sv::tools {
namespace {

using sim::concat;

struct Request {
  std::optional<std::string> fabric;
  std::vector<std::string> add;
  std::vector<std::string> remove;
  bool remove_all = false;
  std::vector<std::string> wait;
  std::string timeout = "60";
  bool list = false;
};

std::unique_ptr<sim::Fabric> open_fabric(const std::optional<std::string>& name) {
  if (name) return open_named_fabric(*name);
  if (std::getenv(sim::kFabricVariable) == nullptr) throw Error("name a fabric with --fabric");
  return open_own_fabric();
}

// All of that name, or else the one with that id.
std::vector<uint32_t> rules_called(const sim::Fabric& fabric, const std::string& word) {
  const std::vector<sim::RuleStatus> rules = sim::list_rules(fabric);
  std::vector<uint32_t> ids;
  std::vector<std::string> choices;
  for (const sim::RuleStatus& status : rules) {
    const std::string_view name = status.rule.name.view();
    if (!name.empty() && name == word) ids.push_back(status.id);
    choices.push_back(name.empty() ? concat(status.id) : std::string(name));
  }
  for (const sim::RuleStatus& status : rules) {
    if (ids.empty() && concat(status.id) == word) ids.push_back(status.id);
  }
  if (ids.empty()) throw Error(unknown("rule", word, {choices.begin(), choices.end()}));
  return ids;
}

void await(const sim::Fabric& fabric, const std::string& word, sim::Duration limit) {
  try {
    for (const uint32_t id : rules_called(fabric, word)) wait_until_fired(fabric, id, limit);
  } catch (const sim::Error& error) {
    throw Error(error.what(), error.number() == ETIMEDOUT ? kExitTimedOut : kExitOwnError);
  }
}

int inject(const Request& request) {
  const auto fabric = open_fabric(request.fabric);
  const sim::Duration limit = parse_timeout(request.timeout);

  // Nothing changes until all has been understood.
  std::vector<sim::Rule> added;
  for (const std::string& source : request.add) {
    const std::vector<sim::Rule> rules = load_rules(source, fabric->config());
    if (rules.empty()) throw Error(source + ": there is no rule in it");
    added.insert(added.end(), rules.begin(), rules.end());
  }
  std::vector<uint32_t> removed;
  for (const std::string& word : request.remove) {
    for (const uint32_t id : rules_called(*fabric, word)) removed.push_back(id);
  }
  if (request.remove_all) {
    for (const sim::RuleStatus& status : sim::list_rules(*fabric)) removed.push_back(status.id);
  }

  for (const uint32_t id : removed) disarm_now(*fabric, id);
  for (const uint32_t id : arm_now(*fabric, added)) std::printf("%u\n", id);
  std::fflush(stdout);
  for (const std::string& word : request.wait) await(*fabric, word, limit);

  const bool is_idle =
      added.empty() && request.remove.empty() && !request.remove_all && request.wait.empty();
  if (request.list || is_idle) {
    for (const sim::RuleStatus& status : sim::list_rules(*fabric)) {
      std::puts(concat(status.id, "\tmatched ", status.matched, "\tfired ", status.fired, "\t",
                       write_rule(status.rule, fabric->config()))
                    .c_str());
    }
  }
  return 0;
}

}  // namespace

Command inject_command() {
  const auto request = std::make_shared<Request>();
  return {
      .name = "inject",
      .summary = "Add rules to a running fabric, remove them, or list them",
      .description =
          "Prints the id of each rule that it adds. A rule with \"on\": \"time\" and no \"at\" has "
          "acted when the command returns. Removing a rule ends its port_down, partition or "
          "host_down.\n\nIt removes first, then adds, waits and lists. With nothing else to do, "
          "it lists.",
      .examples =
          {{"Cut the network",
            R"(shadowverbs inject --fabric lab '{"name": "cut", "on": "time", "do": "partition"}')"},
           {"Mend it", "shadowverbs inject --fabric lab --remove cut"},
           {"Add the rules of a trace", "shadowverbs inject --fabric lab packet-loss"}},
      .options = {{"RULES", "FILE",
                   "A rule, a list of rules or a trace: as JSON text, a file or a shipped name",
                   &request->add},
                  {"--fabric", "NAME", "The fabric; inside a run, that run's by default",
                   &request->fabric},
                  {"--remove", "RULE", "Remove the rule with this name or id", &request->remove},
                  {"--remove-all", "", "Remove every rule", &request->remove_all},
                  {"--wait", "RULE", "Wait until the rule with this name or id has fired",
                   &request->wait},
                  {"--timeout", "TIME",
                   "How long --wait waits before it gives status 124; 60 s by default",
                   &request->timeout},
                  {"--list", "", "List the rules, with how often each has matched and fired",
                   &request->list}},
      .run = [request] { return inject(*request); }};
}

}  // namespace sv::tools
