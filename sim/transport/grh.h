#pragma once

#include "sim/transport/packets.h"

namespace sv::sim {

// The 40 bytes that lead a received datagram: a GRH, an IPv6 header, or for RoCEv2 over IPv4 an
// IP header in the last 20.
ibv_grh make_grh(const Fabric& fabric, const Request& request);

// The `sl` of a receive completion. RoCE carries no service level, and for a datagram mlx5 gives
// the kind of packet in its place, which is how UCX knows where in the GRH to look.
uint8_t received_service_level(const Fabric& fabric, const Request& request, bool is_datagram);

}  // namespace sv::sim
