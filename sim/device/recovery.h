// What a QP is owed when no responder will come back to it.
#pragma once

#include "sim/process/process.h"

namespace sv::sim {

// For the service thread: gives this process's QPs the flushes and events that a sender died
// before giving, and flushes its failed XRC targets.
void recover_qps(Process& process);

// An XRC target has no CQ, so the receive that it holds is flushed on the SRQ's. The QP must be in
// ERR or RESET.
void flush_xrc_receive(Process& process, ProcessId owner, QpContext& qp);

}  // namespace sv::sim
