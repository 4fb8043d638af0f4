// `shadowverbs explore`
#include <memory>

#include "tools/cli/error.h"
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

int start(Arguments& arguments) {
  ExploreOptions& options = arguments.options;
  if (options.run.command.empty()) throw Error("no command to explore: give it after --");
  if (options.run.fabric.wire && options.jobs > 1)
    throw Error("--wire has one port, so --jobs must be 1");
  if (options.jobs == 0 || options.jobs > kMostJobs) {
    throw Error("--jobs must be from 1 to " + std::to_string(kMostJobs));
  }
  if (options.seeds > kMostSeeds)
    throw Error("--seeds can be " + std::to_string(kMostSeeds) + " at most");
  if (options.max_bugs == 0U) throw Error("--max-bugs must be above 0");
  if (arguments.timeout) options.run.timeout = parse_timeout(*arguments.timeout);
  if (arguments.budget) options.budget = parse_timeout(*arguments.budget, "--budget");
  options.run.report.check = !arguments.no_check;
  validate(options.run.pair);
  validate(options.run.report);
  load_suppressions(options.run.report);
  options.selection.settle();
  claim(options.publication, input_files(options.run));
  return explore(options);
}

std::vector<Option> flags_of(Arguments& arguments) {
  ExploreOptions& options = arguments.options;
  std::vector<Option> flags{
      {"-j,--jobs", "N", "Make this many runs at once (default 1)", &options.jobs},
      {"--budget", "DURATION", "End the search after this long (default 300s)", &arguments.budget},
      {"--timeout", "DURATION",
       "A run that takes this long has hung (default: 2s and five times the first run's time)",
       &arguments.timeout},
      {"--seeds", "N", "How many seeded schedules to try (default 8)", &options.seeds},
      {"--max-bugs", "N", "Stop after this many bugs", &options.max_bugs},
      {"--resume", "", "Keep the search in the output folder, and go on from what is there",
       &options.resume},
      {"--accept-aborts", "",
       "Take the program's own abort() or assert() under a fault for a clean error",
       &options.accept_aborts},
      {"--no-check", "", "Do without the findings of --check", &arguments.no_check},
  };
  for (const auto& more : {suppress_flags(options.run.report), options.selection.flags(),
                           publication_flags(options.publication), pair_flags(options.run.pair)}) {
    flags.insert(flags.end(), more.begin(), more.end());
  }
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
          "A clean error exit under a fault is fine. A crash of any process, a hang, a finding, or "
          "any failure "
          "under a legal timing is a bug. Each is reported once, with its stack, and saved as the "
          "smallest trace that repeats it.\n\n"
          "The exit status is 66 if there was a bug, or the command's own if it fails with nothing "
          "injected.",
      .examples = {{"Search a test for bugs", "shadowverbs explore -- ./my_test"},
                   {"Search a server and its client, in CI",
                    "shadowverbs explore --jobs 2 --budget 120 --junit explore.xml --server "
                    "'./server {port}' -- ./client {port}"},
                   {"Make a quarter of the trials, for 'merge' to join with the rest",
                    "shadowverbs explore --shard 1/4 -o part1 -- ./my_test"}},
      .options = flags_of(*arguments),
      .program = &arguments->options.run.command,
      .run = [arguments] { return start(*arguments); },
  };
}

}  // namespace sv::tools
