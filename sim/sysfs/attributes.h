// What each file of a device holds, in the formats of Linux's sysfs.
#pragma once

#include <string>
#include <vector>

#include "sim/fabric/fabric.h"

namespace sv::sim::sysfs {

// RoCE programs look their interface up, so it must exist everywhere.
inline constexpr std::string_view kInterface = "lo";
inline constexpr uint32_t kInterfaceIndex = 1;

struct Attribute {
  std::string name;  // relative to the folder of its device or port
  std::string text;  // without the final newline; reading an empty one gives EINVAL
};
using Attributes = std::vector<Attribute>;

Attributes device_attributes(const Fabric& fabric, uint32_t device);
Attributes fixed_port_attributes(const Fabric& fabric, PortId port);
Attributes port_state_attributes(const Fabric& fabric, PortId port);
Attributes port_counter_attributes(Fabric& fabric, PortId port);

}  // namespace sv::sim::sysfs
