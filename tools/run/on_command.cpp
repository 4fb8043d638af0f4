// `shadowverbs on`
#include <fcntl.h>
#include <unistd.h>

#include <memory>

#include "sim/fabric/host_files.h"
#include "sim/faults/impairments.h"
#include "sim/os/text.h"
#include "tools/cli/command.h"
#include "tools/cli/error.h"
#include "tools/run/fabrics/store.h"
#include "tools/run/hosts/cluster.h"
#include "tools/run/hosts/namespaces.h"
#include "tools/run/process/program.h"

namespace sv::tools {
namespace {

constexpr int kExitUnreachable = 255;  // as ssh's

struct Arguments {
  std::optional<std::string> fabric;
  std::vector<std::string> words;  // the host, and the command
  bool has_no_input = false;
  bool ignored_flag = false;
  std::vector<std::string> ignored_values;
};

// After `--` they are a program and its arguments. Otherwise they are joined for a shell, as by
// ssh.
std::vector<std::string> command_in(std::span<const std::string> words) {
  if (words.empty()) return {"/bin/sh"};
  if (words[0] == "--") {
    if (words.size() == 1) throw Error("no command to run: give it after --");
    return {words.begin() + 1, words.end()};
  }
  std::string line;
  for (const std::string& word : words) line += (line.empty() ? "" : " ") + word;
  return {"/bin/sh", "-c", line};
}

std::unique_ptr<sim::Fabric> chosen_fabric(const std::optional<std::string>& name) {
  if (name) return open_named_fabric(*name);
  const char* const folder = std::getenv(sim::kFabricVariable);
  if (folder == nullptr)
    throw Error(
        "there are no hosts here: use it inside `shadowverbs run --hosts N`, or give --fabric");
  return sim::Fabric::open(folder);
}

int run_on_host(const Arguments& arguments) {
  if (arguments.words.empty()) throw Error("no host is given");
  const std::string& target = arguments.words[0];
  const auto fabric = chosen_fabric(arguments.fabric);
  const uint32_t host = host_named(*fabric, target.substr(target.find('@') + 1));
  const std::string name(fabric->host_name(host));
  tend_impairments(*fabric);
  if (fabric->host(host).has_crashed || fabric->host(host).is_frozen) {
    throw Error(name + (fabric->host(host).has_crashed ? " has crashed" : " is frozen"),
                kExitUnreachable);
  }
  const char* const here = std::getenv(sim::kHostVariable);
  if (fabric->config().network == sim::HostNetwork::own && (here == nullptr || name != here)) {
    throw Error(name +
                " is a container of your own: start the command there, with `shadowverbs run "
                "--fabric NAME --host " +
                name + "`");
  }
  std::vector<Setting> settings =
      arguments.fabric ? settings_to_enter(fabric->folder()) : std::vector<Setting>();
  std::ranges::move(prepare_host(*fabric, host), std::back_inserter(settings));
  if (fabric->has_namespaces()) enter_namespaces(*fabric, host);
  if (arguments.has_no_input) dup2(sim::os::open("/dev/null", O_RDONLY).get(), STDIN_FILENO);
  const std::vector<std::string> command = command_in(std::span(arguments.words).subspan(1));
  throw failure_to_run(command[0], become(command, settings));
}

}  // namespace

Command on_command() {
  const auto arguments = std::make_shared<Arguments>();
  std::vector<Option> options{
      {"--fabric", "NAME", "The cluster, if this is not inside its run", &arguments->fabric},
      {"-n", "", "Read nothing from standard input", &arguments->has_no_input}};
  for (const char* flag : {"-x", "-T", "-t", "-q"})
    options.push_back({flag, "", "Ignored, for those who call ssh", &arguments->ignored_flag});
  for (const char* flag : {"-o", "-l", "-p", "-i"})
    options.push_back({flag, "VALUE", "Likewise", &arguments->ignored_values});
  return {
      .name = "on",
      .summary = "Run a command on a host of a cluster",
      .description =
          "Give the host, then --, then the command. Without the --, the words are joined and "
          "given to a shell, as ssh does, so this can stand in for it. "
          "$SHADOWVERBS_SSH is the same as one word.\n\n"
          "The exit status is the command's, or 255 if the host has crashed or is frozen.",
      .examples =
          {{"Look at another host's devices",
            "shadowverbs run --hosts 4 --nics 2 -- sh -c 'shadowverbs on node3 -- ibv_devinfo'"},
           {"Enter a cluster from another terminal", "shadowverbs on --fabric lab node2 -- bash"}},
      .options = options,
      .program = &arguments->words,
      .run = [arguments] { return run_on_host(*arguments); }};
}

}  // namespace sv::tools
