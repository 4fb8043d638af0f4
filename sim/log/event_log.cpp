#include "sim/log/event_log.h"

#include <algorithm>

namespace sv::sim {

void append_event(Fabric& fabric, Event event) {
  LogHeader& header = fabric.header().log;
  LogBody& body = fabric.layout().log;
  event.time = fabric.now();
  const uint64_t sequence = header.events++;
  const uint64_t early_end = header.early_end;
  EventSlot& slot = early_end == 0 || sequence < early_end
                        ? body.early[sequence % body.early.size()]
                        : body.late[sequence % body.late.size()];
  slot.sequence = 0;
  slot.event = event;
  slot.sequence.store(sequence + 1, std::memory_order_release);
}

void append_event(Fabric& fabric, ProcessId owner, const QpContext& qp, Event event) {
  event.subject = {fabric.process(owner).order, qp.ordinal};
  event.qpn = qp.qpn;
  event.qp_type = qp.type;
  event.port = qp.port;
  append_event(fabric, event);
}

void mark_failure(Fabric& fabric) {
  LogHeader& header = fabric.header().log;
  constexpr uint64_t kEarly = std::tuple_size_v<decltype(LogBody::early)>;
  uint64_t unset = 0;
  header.early_end.compare_exchange_strong(unset, std::max(kEarly, header.events + kEarly / 4));
}

EventLog read_events(const Fabric& fabric) {
  EventLog log{.total = fabric.header().log.events};
  if (!fabric.records(Recording::events)) return log;
  const auto collect = [&](const auto& ring) {
    for (size_t index = 0; index < std::min<uint64_t>(ring.size(), log.total); ++index) {
      const uint64_t sequence = ring[index].sequence;
      if (sequence == 0) continue;
      const Event event = ring[index].event;
      if (ring[index].sequence == sequence) log.events.push_back({event, sequence - 1});
    }
  };
  collect(fabric.layout().log.early);
  collect(fabric.layout().log.late);
  std::ranges::sort(log.events, {}, &LoggedEvent::sequence);
  return log;
}

}  // namespace sv::sim
