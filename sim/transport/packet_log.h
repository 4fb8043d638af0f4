// Packets as entries of the event log.
#pragma once

#include "sim/transport/packets.h"

namespace sv::sim {

// `target` may be null.
void log_request(Fabric& fabric, ProcessId owner, const QpContext& sender, const Request& request,
                 ProcessId target_owner, const QpContext* target);
void log_response(Fabric& fabric, ProcessId owner, const QpContext& responder,
                  const Request& request, const Response& response, ProcessId requester_owner,
                  const QpContext& requester);
void log_drop(Fabric& fabric, ProcessId owner, const QpContext& sender, hw::Psn psn,
              DropReason why);

}  // namespace sv::sim
