// TCP ports, seen without connecting to them: a server would take a probe for its client.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "sim/os/system.h"

namespace sv::tools {

struct TcpListener {
  uint16_t port;
  uint64_t inode;

  bool operator==(const TcpListener&) const = default;
};

std::vector<TcpListener> tcp_listeners(
    const std::string& process = "self");  // in its network namespace
bool holds_any(pid_t process, std::span<const TcpListener> listeners);

// A port that is free, and that no other reservation is given while this one lasts.
struct PortReservation {
  uint16_t port = 0;
  sim::os::Descriptor lock;
};
PortReservation reserve_port();

}  // namespace sv::tools
