// Taking and leaving a slot of the process table. Both are done by the thread that is to stand
// for the process: the kernel marks the slot when that thread ends, which exec also brings about.
#pragma once

#include "sim/fabric/fabric.h"

namespace sv::sim {

// How many the program has made. They go on counting when it closes its last device and opens
// another, and start again in a forked child.
struct Ordinals {
  std::atomic<uint32_t> qps;
  std::atomic<uint32_t> cqs;
};
Ordinals& ordinals();

ProcessId register_process(Fabric& fabric);
void unregister_process(Fabric& fabric, ProcessId id);

}  // namespace sv::sim
