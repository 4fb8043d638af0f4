#include "sim/faults/impairments.h"

#include <algorithm>

#include "sim/fabric/addresses.h"
#include "sim/faults/rulebook.h"
#include "sim/process/events.h"

namespace sv::sim {
namespace {

uint64_t bit_of(PortId port) {
  static_assert(kMaxDevices * kMaxPorts <= 64);
  return uint64_t{1} << index_of(port);
}

uint64_t chosen_ports(const Fabric& fabric, const Party& party, uint32_t number) {
  uint64_t ports = 0;
  fabric.for_each_port([&](PortId port) {
    if (party.has_device(port.device) && (number == 0 || number == port.number))
      ports |= bit_of(port);
  });
  return ports;
}

uint64_t ports_held_down(const Fabric& fabric) {
  uint64_t ports = 0;
  for (const RuleRecord& record : rule_records(fabric)) ports |= record.downed_ports;
  return ports;
}

// A port is down while any rule holds it down.
void settle_ports(Fabric& fabric) {
  constexpr int kTries = 100;  // each but the first follows a change that another thread has made
  for (int tries = 0; tries < kTries; ++tries) {
    const uint64_t held = ports_held_down(fabric);
    fabric.for_each_port([&](PortId port) {
      const bool down = (held & bit_of(port)) != 0;
      if (fabric.port(port).down.exchange(down) == down) return;
      if (down) count(fabric, port, Counter::link_downed);
      raise_port_event(fabric, port, down ? IBV_EVENT_PORT_ERR : IBV_EVENT_PORT_ACTIVE);
    });
    if (ports_held_down(fabric) == held) return;
  }
}

bool is_silenced(const RuleRecord& record, uint32_t process) {
  const size_t count = std::min<size_t>(record.silenced_count, record.silenced.size());
  return std::ranges::any_of(std::span(record.silenced).first(count),
                             [&](const auto& each) { return each == process; });
}

// Each process fails its own QPs when it wakes; until then the link refuses their traffic.
void fail_device(Fabric& fabric, PortId port) {
  if (fabric.header().devices[port.device].fatal.exchange(true)) return;
  raise_port_event(fabric, port, IBV_EVENT_DEVICE_FATAL);
}

bool cuts(const RuleRecord& record, const Identity& from, const Identity& to) {
  const Rule& rule = record.rule;
  if (rule.action == Action::partition) {
    return (picks(rule.from, from) && picks(rule.to, to)) ||
           (!rule.one_way && picks(rule.from, to) && picks(rule.to, from));
  }
  if (rule.action != Action::host_down) return false;
  if (rule.on != Point::time)
    return is_silenced(record, from.process) || is_silenced(record, to.process);
  return picks(rule.match.party, from) || picks(rule.match.party, to);
}

// When a time rule fires; kNever until a device has been opened, unless it is due at once.
Time due_time(const Fabric& fabric, const RuleRecord& record) {
  const Time first_open = fabric.header().first_open;
  if (first_open == Time{} && record.rule.at != Duration{}) return kNever;
  return std::max(first_open, record.armed_at) + record.rule.at;
}

// What is next for one rule: its end if it is in force, else its start.
Time next_step(const Fabric& fabric, RuleRecord& record) {
  const RuleHold hold(record, record.id);
  if (!hold.is_armed()) return kNever;
  if (const Time end = record.ends_at; end != Time{}) return end;
  return record.rule.on == Point::time && record.broadcasts == 0 ? due_time(fabric, record)
                                                                 : kNever;
}

void take_step(Fabric& fabric, RuleRecord& record) {
  const RuleHold hold(record, record.id);
  const Time end = record.ends_at;
  // Another process may have taken the step since, or put another rule here.
  if (!hold.is_armed() || next_step(fabric, record) > fabric.now()) return;
  if (end != Time{}) return end_impairment(fabric, hold);
  uint32_t none = 0;
  if (record.rule.on != Point::time || !record.broadcasts.compare_exchange_strong(none, 1)) return;
  if (!is_impairment(record.rule.action)) return fabric.wake_all();
  count_firing(fabric, hold, {}, ++record.matched);
  begin_impairment(fabric, record.rule, hold, nullptr);
}

}  // namespace

Identity identity_of(const Fabric& fabric, ProcessId process, PortId port) {
  const ProcessRecord& record = fabric.process(process);
  return {.port = port, .process = record.order, .program = record.name, .rank = record.rank};
}

Identity identity_of(const Fabric& fabric, ProcessId owner, const QpContext& qp) {
  Identity identity = identity_of(fabric, owner, qp.port);
  identity.qp = qp.ordinal;
  identity.qp_type = qp.type;
  return identity;
}

Condition first_mismatch(const Party& party, const Identity& identity) {
  if (!party.has_device(identity.port.device)) return Condition::device;
  if (party.process_order && *party.process_order != identity.process) return Condition::process;
  if (!party.process_name.empty() && party.process_name != identity.program) {
    return Condition::process;
  }
  if (party.rank && party.rank != identity.rank) return Condition::rank;
  if (!party.qp) return Condition::qp_type;
  const auto earlier =
      std::ranges::find(party.earlier_qps, identity.process, &Party::EarlierQps::process);
  const uint32_t passed_over = earlier != party.earlier_qps.end() ? earlier->count : 0;
  return *party.qp + passed_over == identity.qp ? Condition::qp_type : Condition::qp;
}

DropReason obstacle_between(const Fabric& fabric, const Identity& from, const Identity& to) {
  if (!is_impaired(fabric)) return DropReason::none;
  if (fabric.is_fatal(from.port.device) || fabric.is_fatal(to.port.device)) {
    return DropReason::device_fatal;
  }
  if (!fabric.is_active(from.port) || !fabric.is_active(to.port)) return DropReason::port_down;
  const Time now = fabric.now();
  for (const RuleRecord& record : rule_records(fabric)) {
    if (now < record.ends_at.load() && cuts(record, from, to)) return DropReason::partition;
  }
  return DropReason::none;
}

std::string rule_behind(const Fabric& fabric, DropReason obstacle, const Identity& from,
                        const Identity& to) {
  const auto is_behind = [&](const RuleRecord& record) {
    if (obstacle == DropReason::device_fatal)
      return record.id != 0 && record.rule.action == Action::device_fatal && record.fired != 0;
    if (obstacle == DropReason::port_down)
      return (record.downed_ports & (bit_of(from.port) | bit_of(to.port))) != 0;
    return fabric.now() < record.ends_at.load() && cuts(record, from, to);
  };
  const auto records = rule_records(fabric);
  const auto found = std::ranges::find_if(records, is_behind);
  return found == records.end() ? "" : label_of(found->rule);
}

bool is_impairment(Action action) { return action >= Action::port_down; }

void begin_impairment(Fabric& fabric, const Rule& rule, const RuleHold& hold,
                      const Identity* subject) {
  Party chosen = rule.match.party;
  if (subject != nullptr) chosen.devices.reset().set(subject->port.device % kMaxDevices);
  fabric.header().impairments = 1;
  if (rule.action == Action::port_up) {
    const uint64_t ports = chosen_ports(fabric, chosen, rule.port);
    for (RuleRecord& record : rule_records(fabric)) record.downed_ports &= ~ports;
    settle_ports(fabric);
  } else if (rule.action == Action::device_fatal) {
    for (uint32_t index = 0; index < fabric.config().device_count; ++index) {
      if (chosen.has_device(index)) fail_device(fabric, {static_cast<uint8_t>(index)});
    }
  } else if (hold.is_armed()) {
    RuleRecord& record = hold.record();
    if (subject != nullptr && !is_silenced(record, subject->process)) {
      record.silenced[record.silenced_count++ % record.silenced.size()] = subject->process;
    }
    if (rule.action == Action::port_down)
      record.downed_ports |= chosen_ports(fabric, chosen, rule.port);
    // Before any event, on which the program may exit.
    record.ends_at = rule.duration ? fabric.now() + *rule.duration : kNever;
    if (rule.action == Action::port_down) settle_ports(fabric);
    // Whoever removed it meanwhile found nothing to end.
    if (!hold.is_armed()) end_impairment(fabric, hold);
  }
  fabric.wake_all();
}

void end_impairment(Fabric& fabric, const RuleHold& hold) {
  RuleRecord& record = hold.record();
  record.ends_at = Time{};
  record.silenced_count = 0;
  if (record.downed_ports.exchange(0) != 0) settle_ports(fabric);
}

Time tend_impairments(Fabric& fabric) {
  const auto records = rule_records(fabric);
  // In order of time, so that a late caller still takes a port down before it brings it up.
  for (size_t steps = 0; steps < 2 * records.size(); ++steps) {
    Time next = kNever;
    RuleRecord* earliest = nullptr;
    for (RuleRecord& record : records) {
      const Time step = next_step(fabric, record);
      if (step >= next) continue;
      next = step;
      earliest = &record;
    }
    if (earliest == nullptr || next > fabric.now()) return next;
    take_step(fabric, *earliest);
  }
  return kNever;
}

}  // namespace sv::sim
