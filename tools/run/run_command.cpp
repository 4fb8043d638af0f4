#include <memory>

#include "tools/run/run.h"

namespace sv::tools {

Command run_command() {
  struct State {
    RunOptions options;
    std::optional<std::string> timeout;
  };
  const auto state = std::make_shared<State>();
  RunOptions& options = state->options;

  std::vector<Option> flags = fabric_flags(options.fabric);
  flags.push_back({"--timeout", "DURATION",
                   "Stop the command after this long (30, 500ms, 2s), and say what it waited for",
                   &state->timeout});
  for (const auto& more : {pair_flags(options.pair), report_flags(options.report)}) {
    flags.insert(flags.end(), more.begin(), more.end());
  }
  return {
      .name = "run",
      .summary = "Run a command with an RDMA device",
      .description =
          "The command and all its descendants see the fabric's devices, and no others. Signals "
          "are passed on to it.\n\n"
          "The exit status is the command's own if it failed, 66 if it passed but a check failed "
          "or a rule never fired, 124 after --timeout, 125 for an error of shadowverbs, and 126 or "
          "127 as in a shell.",
      .examples =
          {{"Look at the device", "shadowverbs run -- ibv_devinfo"},
           {"Run a server and its client",
            "shadowverbs run --server 'ibv_rc_pingpong -p {port}' -- ibv_rc_pingpong -p {port} "
            "localhost"},
           {"Test under faults, and look for misuse of verbs",
            "shadowverbs run --trace faults.json --check --timeout 60 -- ./my_test"},
           {"Run them on two hosts of a cluster",
            "shadowverbs run --hosts 2 --server 'rping -s' -- rping -c -a '{server}' -C 10"},
           {"Meet a run in another terminal", "shadowverbs run --fabric lab -- rping -s"}},
      .options = flags,
      .program = &options.command,
      .run =
          [state] {
            if (state->timeout) state->options.timeout = parse_timeout(*state->timeout);
            load_suppressions(state->options.report);
            return run(state->options);
          },
  };
}

}  // namespace sv::tools
