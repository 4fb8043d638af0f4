// Packets as entries of the event log, and back.
#pragma once

#include "sim/faults/impairments.h"
#include "sim/net/envelope.h"

namespace sv::sim::net {

struct Endpoint {
  Identity identity;
  hw::Qpn qpn;
};

// Each does nothing unless events are recorded.
void log_request(Fabric& fabric, const Endpoint& from, const Endpoint& to,
                 const ib::Packet& request, const Envelope& envelope);
void log_response(Fabric& fabric, const Endpoint& from, const Endpoint& to,
                  const ib::Packet& response, const Envelope& of_request);
void log_drop(Fabric& fabric, const Endpoint& from, hw::Psn psn, DropReason why);

// The train that a request or a response was. `payload` is made to point to the first bytes of it,
// which are all that the event has.
ib::Packet logged_packet(const Event& event, iovec& payload);

}  // namespace sv::sim::net
