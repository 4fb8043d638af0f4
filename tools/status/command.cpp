// `shadowverbs status`
#include "tools/cli/command.h"

#include <cstdio>
#include <filesystem>
#include <memory>

#include "sim/os/error.h"
#include "tools/cli/error.h"
#include "tools/run/fabrics/store.h"
#include "tools/status/status.h"
#include "tools/trace/fields/vocabulary.h"

namespace sv::tools {
namespace {

struct Arguments {
  std::optional<std::string> fabric;
  bool json = false;
};

FabricState state_of(const std::string& folder) {
  const std::unique_ptr<sim::Fabric> fabric = sim::Fabric::open(folder);
  FabricState state{std::filesystem::path(folder).filename(), {}, take_snapshot(*fabric)};
  for (uint32_t device = 0; device < fabric->config().device_count; ++device) {
    for (uint32_t number = 1; number <= fabric->device(device).ports; ++number) {
      const sim::PortId port{static_cast<uint8_t>(device), static_cast<uint8_t>(number)};
      state.ports.push_back({std::string(fabric->device(device).name.view()), number,
                             fabric->is_active(port), sim::read_counters(*fabric, port)});
    }
  }
  return state;
}

std::vector<FabricState> chosen_fabrics(const std::optional<std::string>& name) {
  const char* const own = std::getenv(sim::kFabricVariable);
  if (!name && own != nullptr) return {state_of(own)};

  remove_abandoned_fabrics();
  const std::vector<std::string> names = fabric_names();
  std::vector<FabricState> states;
  for (const std::string& each : names) {
    if (name.value_or(each) != each) continue;
    const std::string folder = store_folder() + "/" + each;
    const FileLock lock = lock_fabric(folder);
    try {
      if (std::filesystem::exists(folder + kReadyFile)) states.push_back(state_of(folder));
    } catch (const sim::Error& error) {
      if (name) throw;
      std::fprintf(stderr, "shadowverbs: %s is left out: %s\n", each.c_str(), error.what());
    }
  }
  if (name && states.empty()) throw Error(unknown("fabric", *name, {names.begin(), names.end()}));
  return states;
}

int show(const Arguments& arguments) {
  const std::vector<FabricState> fabrics = chosen_fabrics(arguments.fabric);
  std::string text;
  if (arguments.json) {
    text = status_json(fabrics);
  } else {
    for (const FabricState& fabric : fabrics)
      text += (text.empty() ? "" : "\n") + status_table(fabric);
  }
  std::fputs(text.empty() ? "no fabric is in use\n" : text.c_str(), stdout);
  return 0;
}

}  // namespace

Command status_command() {
  const auto arguments = std::make_shared<Arguments>();
  return {
      .name = "status",
      .summary = "List a fabric's live processes, QPs, queue depths and counters",
      .description =
          "Without --fabric it shows the fabric that it is run in, or else all of yours.",
      .examples = {{"See what a stuck test is waiting for", "shadowverbs status"},
                   {"Read a shared fabric from a script",
                    "shadowverbs status --fabric lab --json"}},
      .options = {{"--fabric", "NAME", "The fabric to show", &arguments->fabric},
                  {"--json", "", "Print JSON in place of the tables", &arguments->json}},
      .run = [arguments] { return show(*arguments); },
  };
}

}  // namespace sv::tools
