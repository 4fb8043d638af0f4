#include "sim/process/events.h"

#include <fcntl.h>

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
  log_event(fabric, owner, qp,
            {.kind = EventKind::async_event, .code = static_cast<uint8_t>(type)});
  ++qp.raised;
  raise_event(fabric, owner, qp.async_events, type);
}

void raise_port_event(Fabric& fabric, PortId port, ibv_event_type type, ProcessId only) {
  fabric.for_each_process([&](ProcessId id) {
    if (only && id != only) return;
    log_event(fabric, {.kind = EventKind::async_event,
                       .code = static_cast<uint8_t>(type),
                       .subject = {fabric.process(id).order},
                       .port = port});
    for (const auto& entry : fabric.process(id).listeners) {
      const Listener listener = entry;
      if (listener.device == port.device) {
        raise_event(fabric, id, {listener.channel, port.number}, type);
      }
    }
  });
}

}  // namespace sv::sim
