#include "sim/fabric/virtual_time.h"

#include "sim/os/system.h"

namespace sv::sim {
namespace {

constexpr Duration kPatience = std::chrono::seconds(5);
constexpr Duration kRecheck = std::chrono::milliseconds(10);

// False if it died or does not answer.
bool catch_up(Fabric& fabric, ProcessId id) {
  ProcessRecord& process = fabric.process(id);
  const uint32_t wakeup = ++process.wakeups;
  os::wake_all(process.wakeups);
  const Time give_up = os::monotonic_time() + kPatience;
  while (fabric.is_alive(id) && os::monotonic_time() < give_up) {
    const uint32_t served = process.served;
    if (static_cast<int32_t>(served - wakeup) >= 0) return true;
    os::wait_on(process.served, served, kRecheck);
  }
  return false;
}

// Gives the earliest deadline that is left.
Time settle(Fabric& fabric) {
  Time next = kNever;
  fabric.for_each_process([&](ProcessId id) {
    if (catch_up(fabric, id)) next = std::min(next, fabric.process(id).next_deadline.load());
  });
  return next;
}

}  // namespace

void advance_time(Fabric& fabric, Duration step) {
  auto& now = fabric.header().virtual_now;
  const Time target = now.load() + step;
  for (Time next = settle(fabric); now.load() < target; next = settle(fabric)) {
    now = std::clamp(next, now.load() + Duration(1), target);
  }
}

}  // namespace sv::sim
