#include "sim/device/qp_errors.h"

#include <unistd.h>

#include "sim/config/names.h"
#include "sim/device/completions.h"
#include "sim/log/event_log.h"
#include "sim/log/notes.h"
#include "sim/os/text.h"
#include "sim/process/events.h"
#include "sim/process/peer_access.h"

namespace sv::sim {
namespace {

void request_flush(Fabric& fabric, ProcessId owner, QpContext& qp) {
  for (CqBinding* binding : {&qp.send_completions, &qp.receive_completions}) {
    if (binding->cq) request_terminal(fabric, *binding);
  }
  if (qp.send_completions.cq && qp.requester.posted != qp.requester.covered) {
    notify(fabric, owner, fabric.at(qp.send_completions.cq),
           fabric.behaviour(qp.port.device).send_error_is_solicited);
  }
  if (!qp.receive_completions.cq) return;
  const ReceiveQueueContext& receives = fabric.at(qp.receives);
  if (qp.responder.held.load().stage() != HeldReceive::Stage::none ||
      (!receives.shared && receives.posted != receives.taken)) {
    notify(fabric, owner, fabric.at(qp.receive_completions.cq), true);
  }
}

}  // namespace

bool enter_error(Fabric& fabric, ProcessId owner, QpContext& qp) {
  uint8_t state = qp.state;
  // A state changes a few times at most, unless someone is scribbling.
  for (int tries = 0; tries < 64 && state != IBV_QPS_ERR && state != IBV_QPS_RESET; ++tries) {
    if (!qp.state.compare_exchange_strong(state, IBV_QPS_ERR)) continue;
    log_event(fabric, owner, qp, {.kind = EventKind::state, .code = IBV_QPS_ERR});
    return true;
  }
  return false;
}

void announce_error(Fabric& fabric, ProcessId owner, QpContext& qp) {
  // The QP may have been RESET while the one who failed it was stopped.
  if (qp.current_state() != IBV_QPS_ERR) return;
  request_flush(fabric, owner, qp);
  report_broken_stream(fabric, owner, qp);
  if (qp.type == IBV_QPT_XRC_RECV) fabric.process(owner).needs_recovery = true;
  Announcement progress = Announcement::owed;
  // Nobody will take over from the owner, so it need not show how far it is.
  const bool is_owner = fabric.process(owner).pid == getpid();
  if (!qp.announcement.compare_exchange_strong(
          progress, is_owner ? Announcement::done : Announcement::begun)) {
    return;
  }
  if (qp.receives && fabric.at(qp.receives).shared &&
      fabric.behaviour(qp.port.device).last_wqe_event) {
    raise_qp_event(fabric, owner, qp, IBV_EVENT_QP_LAST_WQE_REACHED);
  }
  progress = Announcement::begun;
  qp.announcement.compare_exchange_strong(progress, Announcement::done);
}

bool fail_with_event(Fabric& fabric, ProcessId owner, QpContext& qp, ibv_event_type event,
                     const Reason& reason) {
  if (!enter_error(fabric, owner, qp)) return false;
  explain(fabric, owner, qp, NoteKind::failure, name_in(kEventNames, event), reason);
  raise_qp_event(fabric, owner, qp, event);
  announce_error(fabric, owner, qp);
  return true;
}

void report_broken_stream(Fabric& fabric, ProcessId owner, const QpContext& qp) {
  if (!fabric.device(qp.port.device).is_iwarp()) return;
  fabric.process(owner).has_broken_stream = true;
  fabric.wake(owner);
}

void fail_own_qps(Process& process, uint32_t device) {
  Fabric& fabric = process.fabric();
  const PeerAccess access(process, process.id());
  const auto fail = [&](ProcessId owner, QpContext& qp) {
    if (qp.port.device != device || !enter_error(fabric, owner, qp)) return;
    explain(fabric, owner, qp, NoteKind::failure, "the move to ERR",
            {.text = "its device has failed (DEVICE_FATAL)", .injected = true});
    announce_error(fabric, owner, qp);
  };
  if (access) for_each_qp(fabric, fail, process.id());
}

void explain(Fabric& fabric, ProcessId owner, const QpContext& qp, NoteKind kind,
             std::string_view what, const Reason& reason, Frame site) {
  note(fabric,
       {.kind = kind,
        .owner = owner,
        .qp = qp.ordinal,
        .injected = reason.injected,
        .site = site,
        .related = reason.related},
       concat(what, " on QP ", qp.ordinal, " (", name_in(kQpTypeNames, qp.type),
              "): ", reason.text));
}

}  // namespace sv::sim
