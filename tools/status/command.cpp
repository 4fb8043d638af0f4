// `shadowverbs status`
#include "tools/cli/command.h"

#include <cstdio>
#include <filesystem>
#include <memory>

#include "sim/os/error.h"
#include "tools/report/collect/hosts.h"
#include "tools/run/fabrics/store.h"
#include "tools/status/status.h"
#include "tools/trace/fields/words.h"

namespace sv::tools {
namespace {

struct Arguments {
  std::optional<std::string> fabric;
  bool json = false;
};

FabricState state_of(sim::Fabric& fabric) {
  FabricState state{std::filesystem::path(fabric.folder()).filename(),
                    {},
                    take_snapshot(fabric),
                    read_hosts(fabric),
                    words::host_networks().name(static_cast<uint32_t>(fabric.config().network))};
  fabric.for_each_port([&](sim::PortId port) {
    const std::string host(fabric.host_name(fabric.host_of(port.device)));
    if (fabric.is_cluster() && host.empty()) return;
    state.ports.push_back({host, std::string(fabric.device(port.device).name.view()), port.number,
                           fabric.is_active(port), sim::read_counters(fabric, port)});
  });
  return state;
}

std::vector<FabricState> chosen_fabrics(const std::optional<std::string>& name) {
  if (name) return {state_of(*open_named_fabric(*name))};
  if (const char* own = std::getenv(sim::kFabricVariable))
    return {state_of(*sim::Fabric::open(own))};

  std::vector<FabricState> states;
  for (const std::string& each : fabric_names()) {
    try {
      if (const auto fabric = open_if_ready(fabric_folder(each)))
        states.push_back(state_of(*fabric));
    } catch (const sim::Error& error) {
      std::fprintf(stderr, "shadowverbs: %s is left out: %s\n", each.c_str(), error.what());
    }
  }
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
