// What the rules in force do to ports, devices and hosts. Each holds a set of ports, and a thing is
// out for as long as any rule holds it.
#pragma once

#include "sim/fabric/fabric.h"

namespace sv::sim {

// Brings all that `action` concerns in line with the rules that hold it now.
void settle(Fabric& fabric, Action action);

// It stays so until it is reset or added again.
void fail_device(Fabric& fabric, uint32_t device);
void cure_device(Fabric& fabric, uint32_t device);

}  // namespace sv::sim
