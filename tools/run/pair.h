// A server and its client in one run.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "tools/cli/command.h"

namespace sv::sim {
class Fabric;
}

namespace sv::tools {

class Supervisor;

struct PairOptions {
  std::optional<std::string> server;    // a shell command; none: the run has no pair
  std::optional<std::string> wait_for;  // a port, "{port}", "any" or "nothing"
  bool stop_server = false;
  // How long a client may go on after its server has failed: it needs time to run out of retries.
  std::chrono::milliseconds client_grace{5000};
};

// --server, --wait-for and --stop-server, bound to `options`; and the words that give them again.
std::vector<Option> pair_flags(PairOptions& options);
std::vector<std::string> repeat_flags(const PairOptions& options);

// Throws Error if the options make no sense.
void validate(const PairOptions& options);

// Returns the status of the side that was killed by a signal, or else of the first to fail. A side
// that has to be stopped because the other has ended does not count. The server starts on `host`,
// and the client on the next.
int run_pair(Supervisor& supervisor, const sim::Fabric& fabric, uint32_t host,
             const PairOptions& options, std::vector<std::string> client);

}  // namespace sv::tools
