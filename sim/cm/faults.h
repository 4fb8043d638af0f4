// Where `cm` rules attach.
#pragma once

#include "sim/cm/message.h"
#include "sim/process/process.h"

namespace sv::sim::cm {

// The rule that fires at a step, if what it does is for the caller to do. Actions that suit any
// point are done here.
Firing ask_rules(Process& process, CmMessage step, Direction direction, const End& party);

struct Failure {
  EventType event;
  int32_t status;
};

// What a `fail` rule ends a step in. An event that is no failure gives way to `otherwise`.
Failure failure_of(const Rule& rule, EventType otherwise);

// Null unless the number is that of a QP of this process.
QpContext* own_qp(const Fabric& fabric, ProcessId self, hw::Qpn qpn);

}  // namespace sv::sim::cm
