// What `inject`, the C header and scenarios do to a running fabric. All throw sim::Error.
#pragma once

#include <memory>
#include <optional>
#include <span>

#include "sim/fabric/counters.h"
#include "sim/faults/rulebook.h"

namespace sv::tools {

// The one that this process was started on.
std::unique_ptr<sim::Fabric> open_own_fabric();

// When it returns, the time rules that are due at once have acted.
std::vector<uint32_t> arm_now(sim::Fabric& fabric, std::span<const sim::Rule> rules);
// If the rule has fired, every process has done its part by the time it is removed.
void disarm_now(sim::Fabric& fabric, uint32_t id);

sim::RuleStatus status_of(const sim::Fabric& fabric, uint32_t id);

// ETIMEDOUT, saying which condition never matched, if the limit passes first.
void wait_until_fired(const sim::Fabric& fabric, uint32_t id, std::optional<sim::Duration> limit);

// Summed over its ports.
uint64_t device_counter(sim::Fabric& fabric, uint32_t device, sim::Counter counter);

}  // namespace sv::tools
