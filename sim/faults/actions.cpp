#include "sim/faults/actions.h"

#include <set>

#include "sim/device/completions.h"
#include "sim/device/qp_errors.h"
#include "sim/faults/rulebook.h"
#include "sim/os/text.h"
#include "sim/process/events.h"
#include "sim/process/peer_access.h"

namespace sv::sim {
namespace {

// Acts on QPs one at a time, and on a CQ or SRQ that they share only once.
class QpAction {
 public:
  QpAction(Fabric& fabric, const Rule& rule, ProcessId owner, Queue queue)
      : fabric_(fabric), rule_(rule), owner_(owner), queue_(rule.match.queue.value_or(queue)) {}

  // False if there was nothing to act on.
  bool apply(QpContext& qp) {
    const Reason reason = injected_by(rule_);
    const ibv_event_type event = rule_.action == Action::qp_error     ? IBV_EVENT_QP_FATAL
                                 : rule_.action == Action::cq_overrun ? IBV_EVENT_CQ_ERR
                                                                      : rule_.event;
    switch (event) {
      case IBV_EVENT_QP_FATAL:
      case IBV_EVENT_QP_REQ_ERR:
      case IBV_EVENT_QP_ACCESS_ERR:
        return fail_with_event(fabric_, owner_, qp, event, reason);
      case IBV_EVENT_CQ_ERR:
        return overrun(qp, reason);
      case IBV_EVENT_SRQ_ERR:
      case IBV_EVENT_SRQ_LIMIT_REACHED:
        return act_on_srq(qp, event, reason);
      default:
        raise_qp_event(fabric_, owner_, qp, event);
        return true;
    }
  }

 private:
  bool overrun(const QpContext& qp, const Reason& reason) {
    const Ref<CqContext> cq =
        (queue_ == Queue::send ? qp.send_completions : qp.receive_completions).cq;
    if (cq && done_.insert(cq.offset()).second) overrun_cq(fabric_, owner_, cq, reason);
    return static_cast<bool>(cq);
  }

  bool act_on_srq(QpContext& qp, ibv_event_type event, const Reason& reason) {
    if (!qp.receives || !fabric_.at(qp.receives).shared) return false;
    if (done_.insert(qp.receives.offset()).second) {
      ReceiveQueueContext& srq = fabric_.at(qp.receives);
      srq.limit = 0;
      ++srq.raised;
      raise_event(fabric_, owner_, srq.async_events, event);
    }
    if (event == IBV_EVENT_SRQ_ERR)
      fail_with_event(fabric_, owner_, qp, IBV_EVENT_QP_FATAL, reason);
    return true;
  }

  Fabric& fabric_;
  const Rule& rule_;
  const ProcessId owner_;
  const Queue queue_;
  std::set<uint64_t> done_;
};

bool act_on_own_qps(Process& process, const Rule& rule, std::optional<uint32_t> device) {
  Fabric& fabric = process.fabric();
  const PeerAccess access(process, process.id());
  QpAction action(fabric, rule, process.id(), Queue::send);
  bool acted = false;
  const auto apply = [&](ProcessId owner, QpContext& qp) {
    const auto& types = rule.match.qp_types;
    if (device.value_or(qp.port.device) == qp.port.device &&
        picks(rule.match.party, identity_of(fabric, owner, qp)) &&
        (types.none() || types[qp.type % types.size()])) {
      acted = action.apply(qp) || acted;
    }
  };
  if (access) for_each_qp(fabric, apply, process.id());
  return acted;
}

bool raise_on_own_ports(Process& process, const Rule& rule) {
  Fabric& fabric = process.fabric();
  bool acted = false;
  for (uint32_t device = fabric.own_host().first_device; fabric.own_host().has(device); ++device) {
    const PortId port{static_cast<uint16_t>(device), static_cast<uint8_t>(std::max(rule.port, 1U))};
    if (!picks(rule.match.party, identity_of(fabric, process.id(), port))) continue;
    raise_port_event(fabric, port, rule.event, process.id());
    acted = true;
  }
  return acted;
}

}  // namespace

Reason injected_by(const Rule& rule) {
  return {.text = concat("injected by ", label_of(rule)), .injected = true};
}

void perform(Process& process, const ArmedRule& rule, const FaultTarget& target) {
  Fabric& fabric = process.fabric();
  const RuleHold hold = rule.hold();
  if (is_impairment(rule.action)) {
    begin_impairment(fabric, rule, hold, &target.party);
    if (fabric.is_fatal(target.party.port.device)) fail_own_qps(process, target.party.port.device);
  } else if (is_for_connection_manager(rule.action)) {
    if (!hold.is_armed()) return;
    rule.record->broadcast_device = target.party.port.device;
    ++rule.record->broadcasts;
    fabric.wake_all();
  } else if (rule.action == Action::async_event && is_port_event(rule.event)) {
    PortId port = target.party.port;
    if (rule.port != 0) port.number = static_cast<uint8_t>(rule.port);
    raise_port_event(fabric, port, rule.event);
  } else if (target.qp != nullptr) {
    QpAction(fabric, rule, target.owner, target.queue).apply(*target.qp);
  } else {
    act_on_own_qps(process, rule, target.party.port.device);
  }
}

void perform_also(Process& process, const Firing& rule, const Identity& party) {
  Fabric& fabric = process.fabric();
  if (is_impairment(rule->action)) return begin_impairment(fabric, *rule, rule->hold(), &party);
  if (is_for_connection_manager(rule->action) ||
      (rule->action == Action::async_event && is_port_event(rule->event))) {
    return perform(process, *rule, {party, process.id()});
  }
  process.timers().at(fabric.now(), [&process, &fabric, rule, party] {
    fabric.for_each_process([&](ProcessId owner) {
      if (fabric.process(owner).order != party.process) return;
      QpAction action(fabric, *rule, owner, Queue::send);
      const auto apply = [&](ProcessId, QpContext& qp) {
        if (party.qp != 0 ? qp.ordinal == party.qp : qp.port.device == party.port.device) {
          action.apply(qp);
        }
      };
      if (const PeerAccess access{process, owner}) for_each_qp(fabric, apply, owner);
    });
  });
}

bool obey_broadcast(Process& process, const Rule& rule) {
  if (is_impairment(rule.action) || is_for_connection_manager(rule.action)) return false;
  return rule.action == Action::async_event && is_port_event(rule.event)
             ? raise_on_own_ports(process, rule)
             : act_on_own_qps(process, rule, std::nullopt);
}

}  // namespace sv::sim
