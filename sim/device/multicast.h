// Multicast groups: a fabric-wide table of the UD QPs attached to each GID.
#pragma once

#include "sim/fabric/fabric.h"

namespace sv::sim {

// Null if nobody has attached to it.
const MulticastGroup* find_group(const Fabric& fabric, const ibv_gid& gid);

// Throws ENOMEM at the device's limits.
void join_group(Fabric& fabric, const Limits& limits, const ibv_gid& gid, MulticastMember member);
void leave_group(Fabric& fabric, const ibv_gid& gid, MulticastMember member);

}  // namespace sv::sim
