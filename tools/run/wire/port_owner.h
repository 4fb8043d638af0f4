// The process that holds a wire's UDP port for as long as the fabric lives. It does what a kernel
// would while the program's processes sleep, are stopped or have died: it runs their responders,
// and serves the GSI.
#pragma once

#include "sim/fabric/fabric.h"

namespace sv::tools {

// Unless the fabric has one. Call it with the fabric's lock. Throws Error.
void start_port_owner(sim::Fabric& fabric);

// If the fabric has been removed: waits for it to say its farewells and free the port.
void await_port_owner(const sim::Fabric& fabric);

}  // namespace sv::tools
