// Moving a QP to ERR, from whichever process finds the cause.
//
// The order is: the state, then the failing WR's own CQE if there is one, then the announcement.
// So a program that sees the failure also sees the state, and flushes come last.
#pragma once

#include "sim/fabric/contexts.h"
#include "sim/memory/keys.h"

namespace sv::sim {

class Process;

// False if it was in ERR or RESET already.
bool enter_error(Fabric& fabric, ProcessId owner, QpContext& qp);
// Asks for both terminal CQEs, fires the armed CQs that will have flushes, and raises LAST_WQE.
// Harmless twice.
void announce_error(Fabric& fabric, ProcessId owner, QpContext& qp);

// All three steps, for a cause that no WR is to blame for.
bool fail_with_event(Fabric& fabric, ProcessId owner, QpContext& qp, ibv_event_type event,
                     const Reason& reason);

// An iWARP connection ends with its QP, so this tells the owner's connection manager to look.
void report_broken_stream(Fabric& fabric, ProcessId owner, const QpContext& qp);

void fail_own_qps(Process& process, uint32_t device);

// Notes "<what> on QP n (type): <reason>".
void explain(Fabric& fabric, ProcessId owner, const QpContext& qp, NoteKind kind,
             std::string_view what, const Reason& reason, Frame site = {});

}  // namespace sv::sim
