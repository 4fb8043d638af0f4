#include "sim/faults/outages.h"

#include <csignal>
#include <vector>

#include "sim/fabric/hosts.h"
#include "sim/faults/actions.h"
#include "sim/log/notes.h"
#include "sim/os/text.h"
#include "sim/process/events.h"

namespace sv::sim {
namespace {

// Each process fails its own QPs when it wakes; until then the link refuses their traffic. False if
// the outage was so already.
bool set_outage(Fabric& fabric, uint32_t device, DeviceRecord::Outage outage, bool is_out) {
  DeviceRecord& record = fabric.record_of(device);
  const uint8_t before =
      is_out ? record.outages.fetch_or(outage) : record.outages.fetch_and(~outage);
  if (((before & outage) != 0) == is_out) return false;
  if (before == 0) {
    ++record.failures;
    raise_port_event(fabric, {static_cast<uint16_t>(device)}, IBV_EVENT_DEVICE_FATAL);
  }
  return true;
}

void hold_port(Fabric& fabric, PortId port, const Rule* holder) {
  const bool down = holder != nullptr;
  if (fabric.port(port).down.exchange(down) == down) return;
  if (down) count(fabric, port, Counter::link_downed);
  raise_port_event(fabric, port, down ? IBV_EVENT_PORT_ERR : IBV_EVENT_PORT_ACTIVE);
}

void hold_link(Fabric& fabric, PortId port, const Rule* holder) {
  const LinkConfig& usual = fabric.device(port.device).link;
  const LinkChange change = holder != nullptr ? holder->link : LinkChange{};
  PortRecord& record = fabric.port(port);
  record.speed = change.speed.value_or(usual.speed);
  record.width = change.width.value_or(usual.width);
  record.rate = change.rate.value_or(usual.rate);
  if (change.rate) fabric.header().has_links = true;
}

void hold_in_reset(Fabric& fabric, PortId port, const Rule* holder) {
  if (port.number != 1) return;
  if (!set_outage(fabric, port.device, DeviceRecord::kResetting, holder != nullptr)) return;
  cure_device(fabric, port.device);
  if (holder != nullptr || fabric.is_fatal(port.device)) return;
  for (; port.number <= static_cast<uint8_t>(fabric.device(port.device).ports); ++port.number) {
    if (fabric.is_active(port)) raise_port_event(fabric, port, IBV_EVENT_PORT_ACTIVE);
  }
}

void hold_removed(Fabric& fabric, PortId port, const Rule* holder) {
  if (port.number != 1) return;
  if (!set_outage(fabric, port.device, DeviceRecord::kRemoved, holder != nullptr)) return;
  cure_device(fabric, port.device);
  if (holder != nullptr) ++fabric.record_of(port.device).removals;
  list_device(fabric, port.device, holder == nullptr);
}

// Null unless it is the host's first port.
HostRecord* host_at(Fabric& fabric, PortId port) {
  HostRecord& host = fabric.host(fabric.host_of(port.device));
  return port == PortId{static_cast<uint16_t>(host.config.first_device)} ? &host : nullptr;
}

// Its processes would otherwise seem to have been killed or stopped for no reason.
void explain_to_host(Fabric& fabric, uint32_t host, std::string_view fate, const Rule& rule) {
  fabric.for_each_process([&](ProcessId id) {
    if (!fabric.is_alive(id) || fabric.process(id).host != host) return;
    note(fabric, {.owner = id, .injected = true},
         concat("host ", fabric.host_name(host), " ", fate, ": ", injected_by(rule).text));
  });
}

void hold_crashed(Fabric& fabric, PortId port, const Rule* holder) {
  HostRecord* const host = host_at(fabric, port);
  const bool is_held = holder != nullptr;
  if (host == nullptr || host->has_crashed.exchange(is_held) == is_held || !is_held) return;
  explain_to_host(fabric, fabric.host_of(port.device), "crashed", *holder);
  ++host->crashes;
  signal_host(fabric, fabric.host_of(port.device), SIGKILL);
}

void hold_frozen(Fabric& fabric, PortId port, const Rule* holder) {
  HostRecord* const host = host_at(fabric, port);
  const bool is_held = holder != nullptr;
  if (host == nullptr || host->is_frozen.exchange(is_held) == is_held) return;
  if (is_held) explain_to_host(fabric, fabric.host_of(port.device), "froze", *holder);
  signal_host(fabric, fabric.host_of(port.device), is_held ? SIGSTOP : SIGCONT);
}

struct Effect {
  Action action;
  void (*apply)(Fabric&, PortId, const Rule* holder);
};

constexpr auto kEffects = std::to_array<Effect>({
    {Action::port_down, hold_port},
    {Action::link_change, hold_link},
    {Action::device_reset, hold_in_reset},
    {Action::device_remove, hold_removed},
    {Action::host_crash, hold_crashed},
    {Action::host_freeze, hold_frozen},
});

}  // namespace

void settle(Fabric& fabric, Action action) {
  constexpr int kTries = 100;  // each but the first follows a change that another thread has made
  const auto effect = std::ranges::find(kEffects, action, &Effect::action);
  if (effect == kEffects.end()) return;
  const uint32_t own_host = fabric.own_host_index();
  auto& changes = fabric.header().outage_changes;
  uint32_t seen = ++changes;
  for (int tries = 0; tries < kTries; ++tries) {
    std::vector<const RuleRecord*> in_force;
    for (const RuleRecord& record : rule_records(fabric)) {
      if (record.ends_at.load() != Time{} && record.rule.action == action)
        in_force.push_back(&record);
    }
    // Our own host comes last, since that may be the end of us.
    for (const bool is_own : {false, true}) {
      fabric.for_each_port([&](PortId port) {
        if ((fabric.host_of(port.device) == own_host) != is_own) return;
        const RuleRecord* latest = nullptr;
        for (const RuleRecord* record : in_force) {
          if (record->held.has(port) && (latest == nullptr || record->id > latest->id))
            latest = record;
        }
        effect->apply(fabric, port, latest != nullptr ? &latest->rule : nullptr);
      });
    }
    if (const uint32_t now = changes; std::exchange(seen, now) == now) break;
  }
  fabric.announce_topology();
}

void fail_device(Fabric& fabric, uint32_t device) {
  set_outage(fabric, device, DeviceRecord::kFatal, true);
}

void cure_device(Fabric& fabric, uint32_t device) {
  set_outage(fabric, device, DeviceRecord::kFatal, false);
}

}  // namespace sv::sim
