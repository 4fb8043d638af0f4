// What a scenario needs beyond libibverbs: time, and on the simulated device, its faults.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "sim/config/rule.h"
#include "sim/fabric/counters.h"

namespace sv::tools::replay {

class World {
 public:
  virtual ~World() = default;

  virtual std::string device_name(uint32_t index) const = 0;

  virtual void advance(sim::Duration step) = 0;

  // Lets what is under way come to rest, so that its absence can be checked.
  virtual void settle() = 0;

  // Lets time pass until `condition` holds. False if `limit` passes first.
  virtual bool wait_for(sim::Duration limit, const std::function<bool()>& condition) = 0;

  virtual void add_fault(const sim::Rule& rule) = 0;
  virtual void remove_fault(const std::string& name) = 0;
  virtual uint64_t counter(uint32_t device, sim::Counter counter) = 0;

  // Throws a Difference if a rule that is not optional has not fired.
  virtual void check_rules_fired() = 0;
};

// The fabric that this process runs on, which has a virtual clock.
std::unique_ptr<World> simulated_world();

std::unique_ptr<World> real_world(const std::string& device);

}  // namespace sv::tools::replay
