// The PCI functions that a host's devices hang from, as topology libraries read them.
#pragma once

#include "sim/sysfs/attributes.h"

namespace sv::sim::sysfs {

struct PciFunction {
  std::string address;  // DDDD:BB:DD.F
  std::string folder;   // below /sys
  Attributes attributes;
  std::string configuration;  // the bytes of its `config`
};

// Below /sys. A device that the trace does not place has a root port in a domain of our own.
std::string pci_folder_of(const Fabric& fabric, uint32_t device);

// The bridges above a device, and last the device.
std::vector<PciFunction> pci_path_of(const Fabric& fabric, uint32_t device);

// Those of a folder that say which processors are near.
Attributes locality_attributes(std::optional<uint32_t> numa_node);

}  // namespace sv::sim::sysfs
