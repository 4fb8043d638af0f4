#include "tools/control/fabric_access.h"

#include <algorithm>
#include <cstdlib>

#include "sim/fabric/virtual_time.h"
#include "sim/os/error.h"
#include "sim/os/system.h"

namespace sv::tools {

std::unique_ptr<sim::Fabric> open_own_fabric() {
  const char* folder = std::getenv(sim::kFabricVariable);
  if (folder == nullptr) sim::refuse(ENODEV, "this process was not started by `shadowverbs run`");
  return sim::Fabric::open(folder);
}

std::vector<uint32_t> arm_now(sim::Fabric& fabric, std::span<const sim::Rule> rules) {
  std::vector<uint32_t> ids = sim::arm_rules(fabric, rules);
  const auto is_due = [](const sim::Rule& rule) {
    return rule.on == sim::Point::time && rule.at == sim::Duration{};
  };
  if (std::any_of(rules.begin(), rules.end(), is_due)) sim::advance_time(fabric, {});
  return ids;
}

void disarm_now(sim::Fabric& fabric, uint32_t id) {
  const auto has_broadcasts = [&](const sim::RuleRecord& record) {
    return record.id == id && record.broadcasts != 0;
  };
  if (std::ranges::any_of(sim::rule_records(fabric), has_broadcasts)) sim::advance_time(fabric, {});
  sim::remove_rule(fabric, id);
}

sim::RuleStatus status_of(const sim::Fabric& fabric, uint32_t id) {
  for (const sim::RuleStatus& status : sim::list_rules(fabric)) {
    if (status.id == id) return status;
  }
  sim::refuse(ENOENT, "no rule with the id ", static_cast<int32_t>(id), " is armed");
}

void wait_until_fired(const sim::Fabric& fabric, uint32_t id, std::optional<sim::Duration> limit) {
  const sim::Time start = sim::os::monotonic_time();
  for (;;) {
    const sim::RuleStatus status = status_of(fabric, id);
    if (status.fired > 0) return;
    if (limit && sim::os::monotonic_time() - start >= *limit) {
      sim::refuse(ETIMEDOUT, sim::label_of(status.rule),
                  " has not fired: ", sim::why_never_fired(status));
    }
    sim::os::sleep_for(std::chrono::milliseconds(1));
  }
}

uint64_t device_counter(sim::Fabric& fabric, uint32_t device, sim::Counter counter) {
  uint64_t sum = 0;
  for (uint32_t port = 1; port <= fabric.device(device).ports; ++port) {
    const sim::PortId id{static_cast<uint16_t>(device), static_cast<uint8_t>(port)};
    sum += sim::read_counters(fabric, id).at(static_cast<size_t>(counter));
  }
  return sum;
}

}  // namespace sv::tools
