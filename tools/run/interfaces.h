// The network interfaces of this machine, or of this container.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "sim/config/topology.h"

namespace sv::tools {

struct Interface {
  uint32_t index = 0;
  uint32_t mtu = 0;
  bool is_up = false;
  bool is_loopback = false;
  std::vector<sim::InterfaceAddress> addresses;  // IPv4 first; none is link-local
  // Its own, or else the one that follows from its MAC address.
  sim::IpAddress link_local{};
  bool has_link_local = false;
};

// By name. Throws Error.
std::map<std::string, Interface> own_interfaces();

}  // namespace sv::tools
