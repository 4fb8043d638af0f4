#include "sim/faults/impairments.h"

#include <algorithm>

#include "sim/fabric/interfaces.h"
#include "sim/faults/outages.h"
#include "sim/faults/rulebook.h"
#include "sim/process/events.h"

namespace sv::sim {
namespace {

constexpr Duration kResetTime = std::chrono::milliseconds(100);

bool is_of_host(Action action) {
  return action == Action::host_crash || action == Action::host_freeze;
}

bool is_of_device(Action action) {
  return action >= Action::device_fatal && action <= Action::device_add;
}

// `subject` is as for begin_impairment().
std::vector<PortId> chosen_ports(const Fabric& fabric, const Rule& rule, const Identity* subject) {
  Party party = rule.match.party;
  if (subject != nullptr) party.devices.reset().set(subject->port.device % kMaxDevices);
  std::bitset<kMaxHosts> hosts;
  for (uint32_t device = 0; device < fabric.config().device_count(); ++device) {
    if (party.has_device(device)) hosts.set(fabric.host_of(device));
  }
  const uint32_t number = rule.port != 0 ? rule.port : party.port;
  const auto is_side = [](const Party& side, PortId port) {
    return side.devices.any() && side.has_device(port.device) &&
           (side.port == 0 || side.port == port.number);
  };
  std::vector<PortId> ports;
  fabric.for_each_port([&](PortId port) {
    const bool has_sides = rule.from.devices.any() || rule.to.devices.any();
    if (is_of_host(rule.action) ? hosts[fabric.host_of(port.device)]
        : has_sides             ? is_side(rule.from, port) || is_side(rule.to, port)
                                : party.has_device(port.device) &&
                          (number == 0 || number == port.number || is_of_device(rule.action))) {
      ports.push_back(port);
    }
  });
  return ports;
}

void release(Fabric& fabric, Action action, std::span<const PortId> ports) {
  for (RuleRecord& record : rule_records(fabric)) {
    if (record.rule.action != action) continue;
    for (const PortId port : ports) record.held.remove(port);
  }
  settle(fabric, action);
}

void announce_gids(Fabric& fabric, PortId port, bool have_changed) {
  if (have_changed && fabric.device(port.device).is_roce()) {
    raise_port_event(fabric, port, IBV_EVENT_GID_CHANGE);
  }
}

// False if it is one that lasts.
bool act_once(Fabric& fabric, const Rule& rule, std::span<const PortId> ports) {
  switch (rule.action) {
    case Action::port_up:
      release(fabric, Action::port_down, ports);
      return true;
    case Action::device_fatal:
      for (const PortId port : ports) fail_device(fabric, port.device);
      return true;
    case Action::device_add:
      release(fabric, Action::device_remove, ports);
      for (const PortId port : ports) cure_device(fabric, port.device);
      return true;
    case Action::address_add:
      for (const PortId port : ports) {
        announce_gids(fabric, port,
                      rule.address ? add_address(fabric, port, *rule.address)
                                   : restore_addresses(fabric, port, {}));
      }
      return true;
    default:
      return false;
  }
}

bool is_silenced(const RuleRecord& record, uint32_t process) {
  const size_t count = std::min<size_t>(record.silenced_count, record.silenced.size());
  return std::ranges::any_of(std::span(record.silenced).first(count),
                             [&](const auto& each) { return each == process; });
}

bool cuts(const RuleRecord& record, const Identity& from, const Identity& to) {
  const Rule& rule = record.rule;
  if (rule.action == Action::partition) {
    return (picks(rule.from, from) && picks(rule.to, to)) ||
           (!rule.one_way && picks(rule.from, to) && picks(rule.to, from));
  }
  if (is_of_host(rule.action)) return record.held.has(from.port) || record.held.has(to.port);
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
  const Rule& rule = record.rule;
  const uint32_t done = record.broadcasts;
  if (rule.on != Point::time || done >= (rule.period ? rule.selector.times : 1)) return kNever;
  const Time first = due_time(fabric, record);
  return first == kNever ? kNever : first + done * rule.period.value_or(Duration{});
}

void take_step(Fabric& fabric, RuleRecord& record) {
  const RuleHold hold(record, record.id);
  const Time end = record.ends_at;
  uint32_t done = record.broadcasts;
  // Another process may have taken the step since, or put another rule here.
  if (!hold.is_armed() || next_step(fabric, record) > fabric.now()) return;
  if (end != Time{}) return end_impairment(fabric, hold);
  // Periods that have gone by with nobody to see them are not made up for.
  const auto& period = record.rule.period;
  const auto passed =
      period ? static_cast<uint32_t>((fabric.now() - due_time(fabric, record)) / *period) : 0;
  if (record.rule.on != Point::time ||
      !record.broadcasts.compare_exchange_strong(done, std::max(done, passed) + 1))
    return;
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
  if (qp.type != IBV_QPT_UD && qp.peer.value() != 0) identity.peer = qp.peer_port;
  return identity;
}

Condition first_mismatch(const Party& party, const Identity& identity) {
  if (!party.has_device(identity.port.device)) return Condition::device;
  if (party.port != 0 && party.port != identity.port.number) return Condition::port;
  const PortId peer = identity.peer;
  if ((party.peer_devices.any() &&
       (peer.number == 0 || !party.peer_devices[peer.device % kMaxDevices])) ||
      (party.peer_port != 0 && party.peer_port != peer.number)) {
    return Condition::peer;
  }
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
      return record.id != 0 && is_of_device(record.rule.action) &&
             (record.touched.has(from.port) || record.touched.has(to.port));
    if (obstacle == DropReason::port_down)
      return record.rule.action == Action::port_down &&
             (record.held.has(from.port) || record.held.has(to.port));
    return fabric.now() < record.ends_at.load() && cuts(record, from, to);
  };
  const auto records = rule_records(fabric);
  const auto found = std::ranges::find_if(records, is_behind);
  return found == records.end() ? "" : label_of(found->rule);
}

bool is_impairment(Action action) { return action >= Action::port_down; }

void begin_impairment(Fabric& fabric, const Rule& rule, const RuleHold& hold,
                      const Identity* subject) {
  const std::vector<PortId> ports = chosen_ports(fabric, rule, subject);
  RuleRecord& record = hold.record();
  fabric.header().impairments = 1;
  if (hold.is_armed()) {
    for (const PortId port : ports) record.touched.add(port);
  }
  if (!act_once(fabric, rule, ports) && hold.is_armed()) {
    if (subject != nullptr && !is_silenced(record, subject->process)) {
      record.silenced[record.silenced_count++ % record.silenced.size()] = subject->process;
    }
    for (const PortId port : ports) record.held.add(port);
    // Before any event, on which the program may exit.
    const auto duration =
        rule.action == Action::device_reset ? rule.duration.value_or(kResetTime) : rule.duration;
    record.ends_at = duration ? fabric.now() + *duration : kNever;
    for (const PortId port :
         rule.action == Action::address_remove ? ports : std::vector<PortId>()) {
      announce_gids(fabric, port, remove_addresses(fabric, port, rule.address, hold.id()));
    }
    settle(fabric, rule.action);
    // Whoever removed it meanwhile found nothing to end.
    if (!hold.is_armed()) end_impairment(fabric, hold);
  }
  fabric.wake_all();
}

void end_impairment(Fabric& fabric, const RuleHold& hold) {
  RuleRecord& record = hold.record();
  if (record.ends_at.exchange(Time{}) == Time{}) return;
  record.silenced_count = 0;
  fabric.for_each_port([&](PortId port) {
    if (record.rule.action == Action::address_remove && record.held.has(port)) {
      announce_gids(fabric, port, restore_addresses(fabric, port, hold.id()));
    }
  });
  record.held.clear();
  settle(fabric, record.rule.action);
}

Time tend_impairments(Fabric& fabric) {
  const auto records = rule_records(fabric);
  // In order of time, so that a late caller still takes a port down before it brings it up.
  for (size_t steps = 0; steps <= 2 * records.size(); ++steps) {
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
  return fabric.now();
}

}  // namespace sv::sim
