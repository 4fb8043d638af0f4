// `shadowverbs env`: a fabric that outlives the command, for programs that cannot be wrapped.
#include <cstdio>
#include <filesystem>
#include <memory>

#include "sim/faults/rulebook.h"
#include "sim/os/text.h"
#include "tools/cli/quote.h"
#include "tools/run/fabric_options.h"
#include "tools/run/fabrics/environment.h"
#include "tools/run/fabrics/membership.h"
#include "tools/run/hosts/cluster.h"
#include "tools/run/wire/wiring.h"

namespace sv::tools {
namespace {

constexpr const char* kDefaultName = "default";

struct EnvOptions {
  FabricOptions fabric;
  std::string format = "sh";
  bool unset = false;
};

std::string line_for(const Setting& setting, const std::string& format) {
  const auto& [name, value] = setting;
  if (format == "plain") return name + "=" + value;
  if (format == "gdb") {
    return value.empty() ? "unset environment " + name : "set environment " + name + "=" + value;
  }
  return value.empty() ? "unset " + name : "export " + name + "=" + shell_quote(value);
}

std::vector<Setting> enter(FabricOptions options) {
  const bool is_named = options.name.has_value();
  options.name = options.name.value_or(kDefaultName);
  Trace trace = load_trace(options);
  trace.config = wired(trace.config, options);
  const std::string name =
      options.wire && !is_named ? fabric_name_for(trace.config.wire) : *options.name;
  // A shell cannot be moved into a namespace.
  if (trace.config.network == sim::HostNetwork::automatic)
    trace.config.network = sim::HostNetwork::loopback;
  const std::string folder = fabric_folder(name);
  options.name.reset();
  const std::optional<std::string> host = std::exchange(options.host, {});
  if (!repeat_flags(options).empty()) {
    const FileLock lock = lock_fabric(folder);
    if (std::filesystem::exists(folder) && !is_in_use(folder)) remove_fabric(folder);
  }
  const Membership membership(name, trace, options.profile.has_value(), host);
  std::vector<Setting> settings = settings_to_enter(folder);
  std::ranges::move(prepare_host(membership.fabric(), membership.host()),
                    std::back_inserter(settings));
  membership.keep();
  if (const size_t armed = sim::list_rules(membership.fabric()).size();
      armed > trace.rules.size()) {
    std::fprintf(stderr,
                 "shadowverbs: fabric '%s' already has %s armed; 'shadowverbs inject' lists and "
                 "removes rules\n",
                 name.c_str(), sim::counted(armed - trace.rules.size(), "rule").c_str());
  }
  return settings;
}

std::vector<Setting> leave(const std::optional<std::string>& name) {
  const char* const current = std::getenv(sim::kFabricVariable);
  const std::string unnamed =
      current != nullptr ? std::filesystem::path(current).filename() : kDefaultName;
  const std::string folder = fabric_folder(name.value_or(unnamed.empty() ? kDefaultName : unnamed));
  const FileLock lock = lock_fabric(folder);
  std::filesystem::remove(folder + kKeptFile);
  remove_if_abandoned(folder);
  return settings_to_leave();
}

int print_environment(const EnvOptions& options) {
  for (const Setting& setting :
       options.unset ? leave(options.fabric.name) : enter(options.fabric)) {
    std::puts(line_for(setting, options.format).c_str());
  }
  return 0;
}

}  // namespace

Command env_command() {
  const auto options = std::make_shared<EnvOptions>();
  std::vector<Option> flags = fabric_flags(options->fabric);
  flags.push_back({"--format",
                   "FORMAT",
                   "For a shell, for gdb, or as NAME=value lines for an IDE or $GITHUB_ENV",
                   &options->format,
                   {"sh", "gdb", "plain"}});
  flags.push_back({"--unset", "",
                   "Print what undoes the settings, and remove the fabric once nothing uses it",
                   &options->unset});
  return {
      .name = "env",
      .summary = "Print the environment that gives a program the device",
      .description =
          "For debuggers, IDEs and test runners that cannot be started by 'run'. The fabric is "
          "named 'default' unless --fabric is given, and stays until --unset. A flag that "
          "describes the fabric, such as --trace, makes it anew if nothing is using it.\n\n"
          "Nothing judges these programs: a rule that never fires fails nothing.",
      .examples = {{"Give this shell a device", "eval \"$(shadowverbs env)\""},
                   {"Write an IDE's environment file",
                    "shadowverbs env --trace faults.json --format plain > .env"},
                   {"Go back", "eval \"$(shadowverbs env --unset)\""}},
      .options = flags,
      .run = [options] { return print_environment(*options); },
  };
}

}  // namespace sv::tools
