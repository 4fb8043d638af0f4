#include "sim/faults/calls.h"

#include <csignal>

#include "sim/fabric/virtual_time.h"
#include "sim/faults/actions.h"
#include "sim/os/error.h"
#include "sim/os/interruption.h"
#include "sim/os/system.h"
#include "sim/process/process.h"

namespace sv::sim {
namespace {

constexpr auto kUsualInterruption = std::chrono::milliseconds(2);

thread_local Duration owed_sleep{};

}  // namespace

void CallSpan::sleep_if_owed() {
  if (owed_sleep != Duration{}) os::sleep_for(std::exchange(owed_sleep, {}));
}

int obey_at_call(Process& process, const ArmedRule& rule, const Identity& party, QpContext* qp) {
  const Duration duration = rule.duration.value_or(Duration{});
  const bool is_delay = rule.action == Action::delay || rule.action == Action::delay_return;
  if (is_delay && process.fabric().config().virtual_clock) {
    advance_time(process.fabric(), duration);
    return 0;
  }
  switch (rule.action) {
    case Action::set_errno:
      return rule.error_number;
    case Action::delay:
      os::sleep_for(duration);
      break;
    case Action::delay_return:
      owed_sleep = duration;
      break;
    case Action::interrupt:
      os::interrupt_after(rule.duration.value_or(kUsualInterruption));
      break;
    case Action::kill:
      os::call(SYS_kill, getpid(), SIGKILL);
      break;
    default:
      perform(process, rule, {party, process.id(), qp});
  }
  return 0;
}

void pass_call(Process& process, Verb verb, const Identity& party, QpContext* qp,
               std::optional<ibv_qp_state> qp_state) {
  if (!process.rules().watches(verb)) return;
  const Firing rule = FaultPoint(process, Point::call, party)
                          .decide({.kind = static_cast<uint8_t>(verb), .qp_state = qp_state});
  if (!rule) return;
  if (const int number = obey_at_call(process, *rule, party, qp)) {
    throw Error(number, injected_by(*rule).text, true);
  }
}

}  // namespace sv::sim
