// What the rules on packets do to one of them.
#pragma once

#include "sim/faults/fault_point.h"
#include "sim/net/lane.h"

namespace sv::sim::net {

PacketKind kind_of(const ib::Packet& packet);

// With its own copy of the payload.
InFlight copy_of(const ib::Packet& packet, const Envelope& envelope);

// `point` is that of the QP numbered `qpn`, and `receiver` the port that would see damage.
void apply_rules(Process& process, FaultPoint& point, hw::Qpn qpn, PortId receiver,
                 InFlight& packet);

}  // namespace sv::sim::net
