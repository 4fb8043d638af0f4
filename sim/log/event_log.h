// The event log, kept when Recording::events is on.
//
// It is two rings. The early one goes round until shortly after the first failure and is then
// left alone, so the first cause survives; the late one holds the newest events from there on.
#pragma once

#include <vector>

#include "sim/fabric/contexts.h"
#include "sim/fabric/fabric.h"

namespace sv::sim {

void append_event(Fabric& fabric, Event event);
void append_event(Fabric& fabric, ProcessId owner, const QpContext& qp, Event event);

// Both fill in the time; the second also the subject, its QP number, type and port.
inline void log_event(Fabric& fabric, const Event& event) {
  if (fabric.records(Recording::events)) [[unlikely]]
    append_event(fabric, event);
}
inline void log_event(Fabric& fabric, ProcessId owner, const QpContext& qp, const Event& event) {
  if (fabric.records(Recording::events)) [[unlikely]]
    append_event(fabric, owner, qp, event);
}

void mark_failure(Fabric& fabric);

struct LoggedEvent : Event {
  uint64_t sequence;  // from 0; a gap is where events were left out
};

struct EventLog {
  std::vector<LoggedEvent> events;  // in order
  uint64_t total;                   // with those left out
};

EventLog read_events(const Fabric& fabric);

}  // namespace sv::sim
