// `shadowverbs explore`
#include <cstdlib>
#include <filesystem>
#include <memory>

#include "tools/cli/error.h"
#include "tools/cli/outputs.h"
#include "tools/explore/explore.h"

namespace sv::tools {
namespace {

constexpr uint64_t kMostJobs = 256;
constexpr uint64_t kMostSeeds = 10000;

struct Arguments {
  ExploreOptions options;
  std::optional<std::string> timeout;
  std::optional<std::string> budget;
  bool no_check = false;
};

// It is made only when there is a bug to put in it, which is too late to find that it cannot be.
void require_folder(const std::string& name) {
  std::error_code ignored;
  std::filesystem::path nearest = std::filesystem::absolute(name);
  while (!std::filesystem::exists(nearest, ignored) && nearest.has_relative_path()) {
    nearest = nearest.parent_path();
  }
  std::string probe = nearest / ".shadowverbs-XXXXXX";
  if (mkdtemp(probe.data()) == nullptr) throw system_error("cannot write in " + name);
  std::filesystem::remove(probe, ignored);
}

int start(Arguments& arguments) {
  ExploreOptions& options = arguments.options;
  if (options.run.command.empty()) throw Error("no command to explore: give it after --");
  if (options.jobs == 0 || options.jobs > kMostJobs) {
    throw Error("--jobs must be from 1 to " + std::to_string(kMostJobs));
  }
  if (options.seeds > kMostSeeds)
    throw Error("--seeds can be " + std::to_string(kMostSeeds) + " at most");
  if (options.max_bugs == 0U) throw Error("--max-bugs must be above 0");
  if (options.output.empty()) throw Error("--output: the name is empty");
  if (arguments.timeout) options.run.timeout = parse_timeout(*arguments.timeout);
  if (arguments.budget) options.budget = parse_timeout(*arguments.budget, "--budget");
  options.run.report.check = !arguments.no_check;
  validate(options.run.pair);
  validate(options.run.report);
  if (options.junit) claim_junit(*options.junit, input_files(options.run));
  require_folder(options.output);
  return explore(options);
}

std::vector<Option> flags_of(Arguments& arguments) {
  ExploreOptions& options = arguments.options;
  std::vector<Option> flags{
      {"-j,--jobs", "N", "Make this many runs at once (default 1)", &options.jobs},
      {"--budget", "DURATION", "Start no run after this long (default 300s)", &arguments.budget},
      {"--timeout", "DURATION",
       "A run that takes this long has hung (default: 2s and five times the first run's time)",
       &arguments.timeout},
      {"--seeds", "N", "How many random schedules to try (default 8)", &options.seeds},
      {"--max-bugs", "N", "Stop after this many bugs", &options.max_bugs},
      {"-o,--output", "DIR", "Where each bug's trace and report go (default shadowverbs-bugs)",
       &options.output},
      {"--junit", "FILE", "Write each run as a test case in JUnit XML", &options.junit},
      {"--no-check", "", "Do without the findings of --check", &arguments.no_check},
      suppress_flag(options.run.report),
  };
  for (const Option& flag : pair_flags(options.run.pair)) flags.push_back(flag);
  for (const Option& flag : fabric_flags(options.run.fabric)) {
    if (flag.names != "--fabric" && flag.names != "--schedule") flags.push_back(flag);
  }
  return flags;
}

}  // namespace

Command explore_command() {
  const auto arguments = std::make_shared<Arguments>();
  return {
      .name = "explore",
      .summary = "Search for bugs by running a command under many faults and schedules",
      .description =
          "It runs the command once to learn what it does. It then runs it under timings that any "
          "adapter may show, and with each call site, kind of WR and connection step failing in "
          "turn.\n\n"
          "A clean error exit under a fault is fine. A crash, a hang, a finding, or any failure "
          "under a legal timing is a bug, which is saved as the smallest trace that repeats it.\n\n"
          "The exit status is 66 if there was a bug, or the command's own if it fails with nothing "
          "injected.",
      .examples = {{"Search a test for bugs", "shadowverbs explore -- ./my_test"},
                   {"Search a server and its client, in CI",
                    "shadowverbs explore --jobs 2 --budget 120 --junit explore.xml --server "
                    "'./server {port}' -- ./client {port}"}},
      .options = flags_of(*arguments),
      .program = &arguments->options.run.command,
      .run = [arguments] { return start(*arguments); },
  };
}

}  // namespace sv::tools
