// Raising completion and async events, from any process.
//
// A channel is a FIFO in the shared folder, so its reader has a real, pollable descriptor. The
// raiser opens it for reading as well, and so never blocks nor gets SIGPIPE.
#pragma once

#include <string>

#include "sim/fabric/contexts.h"
#include "sim/fabric/fabric.h"

namespace sv::sim {

// A handle, not a pointer: the reader drops an event whose object has gone.
struct EventRecord {
  uint32_t handle;  // for an event of a port, its number
  uint32_t type;    // an ibv_event_type; unused on a completion channel
};

// As against one of a QP, a CQ or an SRQ.
inline bool is_port_event(ibv_event_type event) {
  return event == IBV_EVENT_CLIENT_REREGISTER || event == IBV_EVENT_GID_CHANGE ||
         (event >= IBV_EVENT_DEVICE_FATAL && event <= IBV_EVENT_SM_CHANGE);
}

std::string channel_name(ProcessId owner, uint32_t channel);

void raise_event(Fabric& fabric, ProcessId owner, EventTarget target, uint32_t type);
void raise_qp_event(Fabric& fabric, ProcessId owner, QpContext& qp, ibv_event_type type);
// For those that Behaviour::late_async_events has kept back. Hold a PeerAccess to the owner.
void raise_late_events(Fabric& fabric, ProcessId owner);

// To every open context of the port's device, in one process or in all.
void raise_port_event(Fabric& fabric, PortId port, ibv_event_type type, ProcessId only = {});

}  // namespace sv::sim
