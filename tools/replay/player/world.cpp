#include "tools/replay/player/world.h"

#include <thread>

#include "sim/fabric/virtual_time.h"
#include "sim/faults/rulebook.h"
#include "tools/cli/error.h"
#include "tools/control/fabric_access.h"
#include "tools/replay/player/failure.h"

namespace sv::tools::replay {
namespace {

using sim::Duration;

void require_fired(const sim::RuleStatus& status) {
  if (status.fired > 0 || status.rule.optional) return;
  throw Difference{sim::label_of(status.rule), "it fires",
                   "it never fired: " + sim::why_never_fired(status),
                   std::string(status.rule.place.view())};
}

class SimulatedWorld final : public World {
 public:
  std::string device_name(uint32_t index) const override {
    return std::string(fabric_->device(index).name.view());
  }

  void advance(Duration step) override { sim::advance_time(*fabric_, step); }
  void settle() override { advance({}); }

  // It goes from one deadline to the next, so that it stops the moment the condition holds.
  bool wait_for(Duration limit, const std::function<bool()>& condition) override {
    const sim::Time end = fabric_->now() + limit;
    for (settle(); !condition();) {
      const sim::Time now = fabric_->now();
      if (now >= end) return false;
      settle();
      sim::Time next = end;
      fabric_->for_each_process([&](sim::ProcessId id) {
        next = std::min(next, fabric_->process(id).next_deadline.load());
      });
      if (condition()) break;
      advance(std::max(next - now, Duration(1)));
    }
    return true;
  }

  void add_fault(const sim::Rule& rule) override {
    sim::arm_rules(*fabric_, {&rule, 1});
    settle();
  }

  void remove_fault(const std::string& name) override {
    for (const sim::RuleStatus& status : sim::list_rules(*fabric_)) {
      if (status.rule.name.view() != name) continue;
      require_fired(status);
      sim::remove_rule(*fabric_, status.id);
    }
    settle();
  }

  uint64_t counter(uint32_t device, sim::Counter counter) override {
    return device_counter(*fabric_, device, counter);
  }

  void check_rules_fired() override {
    settle();
    for (const sim::RuleStatus& status : sim::list_rules(*fabric_)) require_fired(status);
  }

 private:
  std::unique_ptr<sim::Fabric> fabric_ = open_own_fabric();
};

class RealWorld final : public World {
 public:
  explicit RealWorld(std::string device) : device_(std::move(device)) {}

  std::string device_name(uint32_t /*index*/) const override { return device_; }

  void advance(Duration step) override { std::this_thread::sleep_for(step); }
  void settle() override { advance(std::chrono::milliseconds(30)); }

  bool wait_for(Duration limit, const std::function<bool()>& condition) override {
    const auto end = std::chrono::steady_clock::now() + limit;
    while (std::chrono::steady_clock::now() < end) {
      if (condition()) return true;
      advance(std::chrono::microseconds(200));
    }
    return condition();
  }

  void add_fault(const sim::Rule& /*rule*/) override { refuse(); }
  void remove_fault(const std::string& /*name*/) override { refuse(); }
  uint64_t counter(uint32_t /*device*/, sim::Counter /*counter*/) override { refuse(); }
  void check_rules_fired() override {}

 private:
  [[noreturn]] static void refuse() { throw Error("this step needs the simulated device"); }

  std::string device_;
};

}  // namespace

std::unique_ptr<World> simulated_world() { return std::make_unique<SimulatedWorld>(); }

std::unique_ptr<World> real_world(const std::string& device) {
  return std::make_unique<RealWorld>(device);
}

}  // namespace sv::tools::replay
