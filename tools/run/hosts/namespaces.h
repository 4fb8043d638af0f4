// Hosts as network, UTS and IPC namespaces, wired to bridges in a namespace that leads nowhere.
//
// A process of ours, the keeper, holds them open for as long as the fabric lasts, and copies each
// change of address to them. Links in the fabric's folder lead to its descriptors.
#pragma once

#include "sim/fabric/fabric.h"

namespace sv::tools {

// Throws Error if the machine does not allow it.
void start_keeper(sim::Fabric& fabric);

// For the rest of the calling process's life, and its children's. Throws Error.
void enter_namespaces(const sim::Fabric& fabric, uint32_t host);

}  // namespace sv::tools
