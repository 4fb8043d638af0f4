#include "support/pair.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <fstream>
#include <stdexcept>

namespace sv::test {
namespace {

// Below the ports that the kernel hands to outgoing connections.
constexpr unsigned kFirstPort = 20000;
constexpr unsigned kPortCount = 10000;

// Returns the bound socket, or -1.
template <class Address>
int bound_socket(int family, const Address& address) {
  const int bound = socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (bind(bound, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0) return bound;
  close(bound);
  return -1;
}

bool is_unused(uint16_t port) {
  const int probe = bound_socket(AF_INET, sockaddr_in{AF_INET, htons(port)});
  return probe >= 0 && close(probe) == 0;
}

// An abstract socket's name is a lock that lasts as long as this process.
bool reserve(uint16_t port) {
  sockaddr_un name{.sun_family = AF_UNIX};
  std::snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "shadowverbs-test-port-%u", port);
  return bound_socket(AF_UNIX, name) >= 0;
}

}  // namespace

uint16_t free_port() {
  static unsigned next = static_cast<unsigned>(getpid()) * 97;
  for (unsigned tries = 0; tries < kPortCount; ++tries) {
    const auto port = static_cast<uint16_t>(kFirstPort + next++ % kPortCount);
    if (is_unused(port) && reserve(port)) return port;
  }
  throw std::runtime_error("no TCP port is free");
}

bool is_listening(uint16_t port) {
  constexpr unsigned kListen = 0x0a;
  for (const char* table : {"/proc/net/tcp", "/proc/net/tcp6"}) {
    std::ifstream rows(table);
    for (std::string row; std::getline(rows, row);) {
      unsigned local = 0;
      unsigned state = 0;
      const int read = std::sscanf(row.c_str(), "%*d: %*[0-9A-F]:%x %*s %x", &local, &state);
      if (read == 2 && local == port && state == kListen) return true;
    }
  }
  return false;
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
