#include "sim/process/events.h"

#include <fcntl.h>

#include <bit>

#include "sim/fabric/directory.h"
#include "sim/fabric/reaper.h"
#include "sim/log/event_log.h"
#include "sim/log/notes.h"
#include "sim/os/system.h"
#include "sim/os/text.h"

namespace sv::sim {
namespace {

constexpr int kLargestPipe = 1 << 20;

long write_record(const os::Descriptor& fifo, const EventRecord& record) {
  if (!fifo) return -fifo.error();
  const long result = os::call(SYS_write, fifo.get(), &record, sizeof record);
  if (result != -EAGAIN) return result;
  os::call(SYS_fcntl, fifo.get(), F_SETPIPE_SZ, kLargestPipe);
  return os::call(SYS_write, fifo.get(), &record, sizeof record);
}

void raise_now(Fabric& fabric, ProcessId owner, QpContext& qp, ibv_event_type type) {
  log_event(fabric, owner, qp,
            {.kind = EventKind::async_event, .code = static_cast<uint8_t>(type)});
  ++qp.raised;
  raise_event(fabric, owner, qp.async_events, type);
}

}  // namespace

std::string channel_name(ProcessId owner, uint32_t channel) {
  return concat(channel_prefix(owner), channel);
}

void raise_event(Fabric& fabric, ProcessId owner, EventTarget target, uint32_t type) {
  if (target.channel == 0) return;
  const long result = write_record(
      fabric.shared_folder().open(channel_name(owner, target.channel), O_RDWR | O_NONBLOCK),
      {target.handle, type});
  if (result >= 0 || result == -ENOENT) return;
  note(fabric, {.kind = NoteKind::hint, .owner = owner},
       concat("an event was lost: ", result == -EAGAIN ? "too many are unread on its channel"
                                                       : os::describe(static_cast<int>(-result))));
}

void raise_qp_event(Fabric& fabric, ProcessId owner, QpContext& qp, ibv_event_type type) {
  if (!fabric.behaviour(qp.port.device).late_async_events || fabric.config().virtual_clock ||
      qp.current_state() != IBV_QPS_ERR) {
    return raise_now(fabric, owner, qp, type);
  }
  qp.late_events |= 1U << type;
  fabric.process(owner).has_late_events = true;
  fabric.wake(owner);
}

void raise_late_events(Fabric& fabric, ProcessId owner) {
  const auto raise = [&](ProcessId, QpContext& qp) {
    for (uint32_t left = qp.late_events.exchange(0); left != 0; left &= left - 1) {
      raise_now(fabric, owner, qp, static_cast<ibv_event_type>(std::countr_zero(left)));
    }
  };
  for_each_qp(fabric, raise, owner);
}

void raise_port_event(Fabric& fabric, PortId port, ibv_event_type type, ProcessId only) {
  fabric.for_each_process([&](ProcessId id) {
    if ((only && id != only) || fabric.process(id).host != fabric.host_of(port.device)) return;
    log_event(fabric, {.kind = EventKind::async_event,
                       .code = static_cast<uint8_t>(type),
                       .subject = {fabric.process(id).order},
                       .port = port});
    for (const auto& entry : fabric.process(id).listeners) {
      const Listener listener = entry;
      if (listener.device == fabric.slot_of(port.device)) {
        raise_event(fabric, id, {listener.channel, port.number}, type);
      }
    }
  });
}

}  // namespace sv::sim
