#pragma once

#include "sim/fabric/fabric.h"

namespace sv::sim {

// Takes back the memory, numbers, files and slots of dead processes. Anyone may call it at any
// time; each step can be done twice, so a reaper that is itself killed leaves work for the next.
void reap_dead(Fabric& fabric);

// Takes a robust mutex unless a live thread has it.
bool try_take(pthread_mutex_t& mutex);

// How the names of a process's files in the fabric's folder begin: they go when it has gone.
std::string channel_prefix(ProcessId owner);

}  // namespace sv::sim
