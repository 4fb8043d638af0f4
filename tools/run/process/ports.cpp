#include "tools/run/process/ports.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <sstream>

#include "tools/cli/error.h"

namespace sv::tools {
namespace {

// Below the ports that the kernel hands to outgoing connections.
constexpr unsigned kFirstPort = 20000;
constexpr unsigned kPortCount = 10000;

template <class Address>
sim::os::Descriptor bound_socket(int family, const Address& address) {
  sim::os::Descriptor bound(socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const auto* const generic = reinterpret_cast<const sockaddr*>(&address);
  if (bound && bind(bound.get(), generic, sizeof address) == 0) return bound;
  return {};
}

}  // namespace

std::vector<TcpListener> tcp_listeners(const std::string& process) {
  enum Column { kLocal = 1, kState = 3, kInode = 9 };
  constexpr std::string_view kListen = "0A";
  std::vector<TcpListener> listeners;
  for (const char* table : {"/net/tcp", "/net/tcp6"}) {
    std::ifstream rows("/proc/" + process + table);
    for (std::string row; std::getline(rows, row);) {
      std::istringstream words(row);
      const std::vector<std::string> columns{std::istream_iterator<std::string>(words), {}};
      if (columns.size() <= kInode || columns[kState] != kListen) continue;
      const std::string port = columns[kLocal].substr(columns[kLocal].find(':') + 1);
      listeners.push_back({.port = static_cast<uint16_t>(std::stoul(port, nullptr, 16)),
                           .inode = std::stoull(columns[kInode])});
    }
  }
  return listeners;
}

bool holds_any(pid_t process, std::span<const TcpListener> listeners) {
  namespace fs = std::filesystem;
  std::error_code failure;
  fs::directory_iterator next("/proc/" + std::to_string(process) + "/fd", failure);
  for (; next != fs::directory_iterator(); next.increment(failure)) {
    const std::string target = fs::read_symlink(next->path(), failure);
    const auto is_target = [&](const TcpListener& listener) {
      return target == "socket:[" + std::to_string(listener.inode) + "]";
    };
    if (std::ranges::any_of(listeners, is_target)) return true;
  }
  return false;
}

PortReservation reserve_port() {
  const uint64_t start = sim::os::random_bits() % kPortCount;
  for (unsigned step = 0; step < kPortCount; ++step) {
    const auto port = static_cast<uint16_t>(kFirstPort + (start + step) % kPortCount);
    // An abstract socket's name is a lock that all users share, and that leaves nothing behind.
    sockaddr_un name{.sun_family = AF_UNIX};
    std::snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "shadowverbs-port-%u", port);
    sim::os::Descriptor lock = bound_socket(AF_UNIX, name);
    if (lock && bound_socket(AF_INET, sockaddr_in{AF_INET, htons(port)})) {
      return {port, std::move(lock)};
    }
  }
  throw Error("no TCP port is free");
}

}  // namespace sv::tools
