// Which ports can reach which. A fabric without hosts is one rail.
#pragma once

#include <optional>
#include <string>

#include "hardware/formats.h"
#include "sim/fabric/fabric.h"

namespace sv::sim {

inline uint32_t rail_of(const Fabric& fabric, PortId port) {
  if (!fabric.is_cluster()) return 0;
  return (fabric.device(port.device).placement.rail + port.number - 1) % kMaxRails;
}

// No router lies between them. A container's wiring is not known, so it is taken to be whole.
inline bool share_rail(const Fabric& fabric, PortId one, PortId other) {
  return rail_of(fabric, one) == rail_of(fabric, other) ||
         fabric.config().network == HostNetwork::own;
}
inline bool are_connected(const Fabric& fabric, PortId one, PortId other) {
  return fabric.config().rails_are_routed || share_rail(fabric, one, other);
}

// Whether the port would ask for this address on its own rail, and not send to a router.
bool is_on_link(const Fabric& fabric, PortId port, const IpAddress& ip);

struct Routing {
  std::optional<PortId> owner;  // of the address
  std::string_view obstacle;    // why packets do not get there

  std::optional<PortId> destination() const { return obstacle.empty() ? owner : std::nullopt; }
};

// Where a unicast path from `device` leads.
Routing route_of(const Fabric& fabric, uint32_t device, const hw::Path& path);
inline std::optional<PortId> destination_of(const Fabric& fabric, uint32_t device,
                                            const hw::Path& path) {
  return route_of(fabric, device, path).destination();
}

// "shadow0 port 1", after "node2/" if there are hosts.
std::string describe(const Fabric& fabric, PortId port);

}  // namespace sv::sim
