#pragma once

#include <cstdint>

#include "sim/fabric/fabric.h"

namespace sv::sim::cm {

// Whether a live process listens on `port`, in any port space and on any address. Port 0 stands
// for any. The caller need not have joined the fabric.
bool is_listening(const Fabric& fabric, uint16_t port);

}  // namespace sv::sim::cm
