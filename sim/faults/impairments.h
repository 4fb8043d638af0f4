// Faults that last and concern every process: ports down, paths cut, devices failed.
#pragma once

#include "sim/fabric/contexts.h"
#include "sim/fabric/fabric.h"

namespace sv::sim {

// One end of a packet or a connection message, or the caller of a verb.
struct Identity {
  PortId port;
  uint32_t process = 0;  // its order
  FixedText<63> program;
  uint32_t qp = 0;  // its ordinal; 0 if there is none
  uint8_t qp_type = 0;
  std::optional<uint32_t> rank;
  PortId peer{.number = 0};  // the port at the other end, if it is connected
};

Identity identity_of(const Fabric& fabric, ProcessId process, PortId port);
Identity identity_of(const Fabric& fabric, ProcessId owner, const QpContext& qp);

// The first condition of `party` that fails, or Condition::qp_type if none does.
Condition first_mismatch(const Party& party, const Identity& identity);
inline bool picks(const Party& party, const Identity& identity) {
  return first_mismatch(party, identity) == Condition::qp_type;
}

inline bool is_impaired(const Fabric& fabric) {
  return fabric.header().impairments.load(std::memory_order_relaxed) != 0;
}

// DropReason::none if traffic gets from one to the other.
DropReason obstacle_between(const Fabric& fabric, const Identity& from, const Identity& to);
// Names the rule that made that obstacle. Empty if it has gone.
std::string rule_behind(const Fabric& fabric, DropReason obstacle, const Identity& from,
                        const Identity& to);

bool is_impairment(Action action);

// `subject` is who fired the rule; null for a time rule, which acts on all that its match picks.
void begin_impairment(Fabric& fabric, const Rule& rule, const RuleHold& hold,
                      const Identity* subject);
void end_impairment(Fabric& fabric, const RuleHold& hold);

// Starts the time rules and ends the impairments that are due, whoever calls it, and says when
// to call again.
Time tend_impairments(Fabric& fabric);

}  // namespace sv::sim
