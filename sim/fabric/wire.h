// What a fabric knows of its wire: see sim/wire/socket.h.
#pragma once

#include "sim/fabric/addresses.h"

namespace sv::sim {

// A fabric with a wire has no other port.
inline constexpr PortId kWirePort;

// The port's owner has the last slot, where a walk over the program's processes does not come.
inline constexpr uint32_t kPortOwnerSlot = kMaxProcesses - 1;

inline ProcessId port_owner(const Fabric& fabric) {
  return fabric.has_wire() ? fabric.header().processes[kPortOwnerSlot].registered.load()
                           : ProcessId{};
}

// Whether packets to that GID take the wire. Groups stay on the machine.
inline bool is_beyond_wire(const Fabric& fabric, const ibv_gid& gid) {
  return fabric.has_wire() && !is_multicast(gid) && as_ip(gid) != IpAddress{} &&
         !has_gid(fabric, kWirePort, gid);
}

}  // namespace sv::sim
