#include "support/pair.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <ostream>

#include "tools/run/process/ports.h"

namespace sv::test {

uint16_t free_port() {
  static std::vector<tools::PortReservation> held;
  return held.emplace_back(tools::reserve_port()).port;
}

bool is_listening(uint16_t port) {
  return std::ranges::count(tools::tcp_listeners(), port, &tools::TcpListener::port) != 0;
}

std::string unique_fabric_name() {
  static unsigned count = 0;
  return "test-" + std::to_string(getpid()) + "-" + std::to_string(++count);
}

std::ostream& operator<<(std::ostream& stream, const PairResult& result) {
  return stream << "server: " << result.server << "\nclient: " << result.client;
}

PairResult run_pair(const Pair& pair) {
  Words options = pair.options;
  options.insert(options.end(), {"--fabric", unique_fabric_name()});
  Process server(on_device(pair.server, options), pair.launch);
  if (pair.port != 0 && !server.wait_until([&] { return is_listening(pair.port); })) {
    return {server.wait(), {.command = "(not started: the server never listened)", .status = -1}};
  }
  const Result client = run(on_device(pair.client, options), pair.launch);
  if (client.status != 0 && !pair.stop_server) {
    const auto patience = std::chrono::steady_clock::now() + std::chrono::seconds(5);
    server.wait_until([&] { return std::chrono::steady_clock::now() > patience; });
  }
  if (client.status != 0 || pair.stop_server) server.signal(SIGTERM);
  return {server.wait(), client};
}

}  // namespace sv::test
