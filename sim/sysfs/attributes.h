// What each file of a device holds, in the formats of Linux's sysfs.
#pragma once

#include <string>
#include <vector>

#include "sim/fabric/fabric.h"

namespace sv::sim::sysfs {

struct Attribute {
  std::string name;  // relative to the folder of its device or port
  std::string text;  // without the final newline; reading an empty one gives EINVAL
};
using Attributes = std::vector<Attribute>;

Attributes device_attributes(const Fabric& fabric, uint32_t device);
Attributes fixed_port_attributes(const Fabric& fabric, PortId port);
Attributes port_state_attributes(const Fabric& fabric, PortId port);
Attributes port_gid_attributes(const Fabric& fabric, PortId port);
Attributes port_counter_attributes(const CounterValues& values);
Attributes netdev_attributes(const Fabric& fabric, PortId port);

// With zeros before them, up to `width`.
std::string hex_digits(uint64_t value, int width);

// Of the interface that a port has in a namespace.
std::string mac_address_of(const Fabric& fabric, PortId port);
inline uint32_t netdev_mtu(const DeviceConfig& device) {
  constexpr uint32_t kHeaders = 104;
  return std::max(1500U, bytes_of(device.mtu) + kHeaders);
}

}  // namespace sv::sim::sysfs
