// When a process joins the fabric and leaves it, and what a fork makes of that.
#pragma once

#include <memory>

#include "sim/process/process.h"

namespace sv::sim {

// The fabric that the environment names, mapped once and for good. Throws sim::Error.
Fabric& own_fabric();

// The host's folder, as it was when the program started. It may be null, and must last.
void remember_fabric(const char* folder);

// Joins the fabric unless already on it; the process leaves when the last pointer goes. After a
// fork the child gets one of its own. Throws sim::Error.
std::shared_ptr<Process> current_process();

}  // namespace sv::sim
