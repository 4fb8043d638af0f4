// Address vectors, between the form that verbs have and the device's.
#pragma once

#include "hardware/formats.h"
#include "sim/fabric/fabric.h"

namespace sv::sim {

// Both throw EINVAL.
PortId checked_port(const Fabric& fabric, uint32_t device, uint32_t number);
hw::Path checked_path(const Fabric& fabric, uint32_t device, const ibv_ah_attr& attributes);

ibv_ah_attr attributes_of(const hw::Path& path);

// Notes that a path leads to no port of this fabric, and what to do about it.
void hint_unknown_address(Fabric& fabric, ProcessId owner, PortId port, uint32_t qp,
                          const hw::Path& path);

}  // namespace sv::sim
