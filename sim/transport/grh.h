#pragma once

#include "sim/transport/packets.h"

namespace sv::sim {

// The 40 bytes that lead a received datagram: a GRH, an IPv6 header, or for RoCEv2 over IPv4 an
// IP header in the last 20.
ibv_grh make_grh(const Fabric& fabric, const Request& request);

}  // namespace sv::sim
