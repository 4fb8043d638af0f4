#include "sim/cm/faults.h"

#include "sim/fabric/directory.h"
#include "sim/faults/actions.h"
#include "sim/faults/fault_point.h"
#include "sim/process/peer_access.h"

namespace sv::sim::cm {

Firing ask_rules(Process& process, CmMessage step, Direction direction, const End& party) {
  if (!process.rules().watches(Point::cm)) return nullptr;
  Firing rule = FaultPoint(process, Point::cm, party.identity, direction)
                    .decide({.kind = static_cast<uint8_t>(step)});
  if (!rule || !is_general(rule->action)) return rule;
  if (const PeerAccess access(process, process.id()); access) {
    perform(process, *rule,
            {party.identity, process.id(), own_qp(process.fabric(), process.id(), party.qpn)});
  }
  return nullptr;
}

Failure failure_of(const Rule& rule, EventType otherwise) {
  const auto status_of = [&](EventType event) -> int32_t {
    switch (event) {
      case EventType::addr_error:
        return -EHOSTUNREACH;
      case EventType::route_error:
      case EventType::unreachable:
      case EventType::disconnected:
        return -ETIMEDOUT;
      case EventType::connect_error:
        return -EPROTO;
      case EventType::rejected:
        return static_cast<int32_t>(rule.reject_reason);
      default:
        return 0;
    }
  };
  const auto asked = static_cast<EventType>(rule.cm_event);
  const EventType event = status_of(asked) != 0 ? asked : otherwise;
  return {event, status_of(event)};
}

QpContext* own_qp(const Fabric& fabric, ProcessId self, hw::Qpn qpn) {
  const NumberBlock block = block_of(fabric, qpn);
  return block.owner == self ? find_qp(fabric, block, qpn) : nullptr;
}

}  // namespace sv::sim::cm
