// The actions that can be done at any point. Each injects a cause; the device derives the rest.
#pragma once

#include "sim/faults/impairments.h"
#include "sim/process/process.h"

namespace sv::sim {

inline bool is_general(Action action) { return action >= Action::qp_error; }
inline bool is_for_connection_manager(Action action) {
  return action == Action::cm_event || action == Action::disconnect;
}

Reason injected_by(const Rule& rule);

struct FaultTarget {
  Identity party;
  ProcessId owner;
  QpContext* qp = nullptr;  // another process's only during a PeerAccess; null for all of our own
  Queue queue = Queue::send;
};

void perform(Process& process, const ArmedRule& rule, const FaultTarget& target);

// For a rule that fires beside another. It takes no lock, so it acts on QPs a moment later.
void perform_also(Process& process, const Firing& rule, const Identity& party);

// This process's part of what a rule has broadcast. False if there was nothing to act on.
bool obey_broadcast(Process& process, const Rule& rule);

}  // namespace sv::sim
