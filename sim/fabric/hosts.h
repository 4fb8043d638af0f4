// A host's files and processes.
#pragma once

#include <string>

#include "sim/fabric/fabric.h"

namespace sv::sim {

// It holds the host's sys/ and dev/. Without hosts it is the fabric's own.
std::string host_folder(const Fabric& fabric, uint32_t host);

// Takes a device out of its host's sysfs and /dev, or puts it back.
void list_device(const Fabric& fabric, uint32_t device, bool is_listed);

// To every process on the host that we can see, and last to the caller if it is one.
void signal_host(const Fabric& fabric, uint32_t host, int signal);

}  // namespace sv::sim
