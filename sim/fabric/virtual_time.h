#pragma once

#include "sim/fabric/fabric.h"

namespace sv::sim {

// Moves a virtual clock on, stopping at each deadline of each process until its service thread
// has done what was due. With a step of zero it only waits for those threads to catch up, which
// works on a real clock too. A process that does not answer within seconds is passed over.
void advance_time(Fabric& fabric, Duration step);

}  // namespace sv::sim
