// Connection messages as MADs, and back, as Linux's cm.c and cma.c make and read them.
#pragma once

#include "sim/cm/message.h"
#include "sim/ib/mad.h"
#include "sim/ib/network_headers.h"

namespace sv::sim::cm {

// The IDs, and what only the connection's past says, are left to the caller. Not for `gone` or
// `failure`.
ib::CmMad mad_of(const Fabric& fabric, const Message& message);

// The ends are left to the caller, but for the sender's QP. None if it makes no sense. A request
// for a service that is not of IP has no destination, so nobody listens for it.
std::optional<Message> message_of(const Fabric& fabric, const ib::CmMad& mad, const ib::Flow& flow);

}  // namespace sv::sim::cm
