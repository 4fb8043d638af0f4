// Taking and leaving a slot of the process table. Both are done by the thread that is to stand
// for the process: the kernel marks the slot when that thread ends, which exec also brings about.
#pragma once

#include "sim/fabric/fabric.h"

namespace sv::sim {

// It goes on counting when the program closes its last device and opens another, and starts again
// in a forked child.
std::atomic<uint32_t>& cqs_made();

ProcessId register_process(Fabric& fabric);
// It is none of the program's: it has no order, and its end is not reported.
ProcessId register_port_owner(Fabric& fabric);
void unregister_process(Fabric& fabric, ProcessId id);

}  // namespace sv::sim
