// The IP addresses of a port, and the entries that they have in its GID table.
#pragma once

#include <vector>

#include "sim/fabric/fabric.h"

namespace sv::sim {

// Gives the ports of a new fabric their links, netdevs and addresses.
void set_up_ports(Fabric& fabric);

// For a port that stands for one of a container's interfaces.
void take_interface(Fabric& fabric, PortId port, std::string_view netdev, uint32_t index,
                    std::vector<InterfaceAddress> addresses);

// Those that it has now. None is link-local.
std::vector<InterfaceAddress> addresses_of(const Fabric& fabric, PortId port);
InterfaceAddress link_local_address(const Fabric& fabric, PortId port);
std::optional<PortId> port_with_address(const Fabric& fabric, const IpAddress& ip);

// These say whether anything has changed. The first takes `only`, or else all, on behalf of a rule.
bool remove_addresses(Fabric& fabric, PortId port, const std::optional<InterfaceAddress>& only,
                      uint32_t rule);
bool restore_addresses(Fabric& fabric, PortId port, std::optional<uint32_t> removed_by);
bool add_address(Fabric& fabric, PortId port, const InterfaceAddress& address);

}  // namespace sv::sim
