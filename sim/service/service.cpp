#include "sim/service/service.h"

#include <sys/prctl.h>
#include <sys/time.h>

#include "sim/device/qp_errors.h"
#include "sim/device/recovery.h"
#include "sim/fabric/reaper.h"
#include "sim/faults/actions.h"
#include "sim/log/lives.h"
#include "sim/net/switch_buffer.h"
#include "sim/os/last_thread.h"
#include "sim/process/events.h"
#include "sim/process/peer_access.h"

namespace sv::sim {

void Service::stop() {
  Fabric& fabric = fabric_;
  const ProcessId id = process_.id();
  stopping_ = true;
  fabric.wake(id);
}

void Service::run() {
  os::call(SYS_prctl, PR_SET_TIMERSLACK, 1000, 0, 0, 0);
  ProcessRecord& shared = process_.record();
  Time next_tick{};
  std::optional<uint32_t> attended;
  while (true) {
    const uint32_t wakeup = shared.wakeups;
    if (stopping_) return net::trim_frames(process_);
    const bool is_tick = os::monotonic_time() >= next_tick;
    if (is_tick) next_tick = os::monotonic_time() + Process::kTick;
    try {
      const std::lock_guard lock(working_);
      if (is_tick) tidy();
      if (wire_) wire_->serve();
      process_.timers().run_due();
      if (is_tick || attended != wakeup) attend();
    } catch (const std::exception&) {
      // Out of memory; the next tick tries again.
    }
    attended = wakeup;
    const bool is_virtual = fabric_.config().virtual_clock;
    const Time deadline = process_.timers().plan_sleep(is_virtual ? kNever : next_tick);
    if (deadline <= fabric_.now()) continue;
    shared.served = wakeup;
    os::wake_all(shared.served);
    os::wait_on(shared.wakeups, wakeup, (is_virtual ? next_tick : deadline) - os::monotonic_time());
  }
}

void Service::attend() {
  // Whoever crashed our host may be in another container, and unable to signal us.
  if (fabric_.host(fabric_.own_host_index()).crashes != crashes_)
    os::call(SYS_kill, getpid(), SIGKILL);
  process_.peers().answer_requests();
  if (const Time due = std::min(tend_impairments(fabric_), orphans_.tend());
      due != std::exchange(next_due_, due)) {
    if (due != kNever) process_.timers().at(due, [this] { fabric_.wake(process_.id()); });
  }

  broadcasts_.read([this](const Rule& rule, uint32_t) { return obey_broadcast(process_, rule); });
  failures_.for_each_new([this](uint32_t device) { fail_own_qps(process_, device); });
  if (process_.record().has_late_events.exchange(false)) {
    process_.timers().at(fabric_.now() + std::chrono::milliseconds(2), [this] {
      const PeerAccess access(process_, process_.id());
      raise_late_events(fabric_, process_.id());
    });
  }
  process_.run_hooks();
}

void Service::tidy() {
  const bool had_dead_accessors = evict_dead_accessors(fabric_, process_.id());
  if (process_.record().needs_recovery.exchange(false) || had_dead_accessors) recover_qps(process_);
  process_.arena().lift_quarantine([&] { return has_stopped_accessor(fabric_, process_.id()); });
  process_.peers().forget_unused();
  reap_dead(fabric_);
  net::trim_frames(process_);
  process_.measure_load();
  // /proc does not show it, and a process that waits for it is not deadlocked.
  if (itimerval alarm{}; fabric_.header().watches_crashes && getitimer(ITIMER_REAL, &alarm) == 0) {
    life(fabric_, process_.record().life).has_alarm = timerisset(&alarm.it_value);
  }
  os::exit_if_alone();
}

}  // namespace sv::sim
