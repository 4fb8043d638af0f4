#include "provider/checks/waits.h"

#include <fcntl.h>
#include <sys/ioctl.h>

#include <algorithm>

#include "provider/checks/finding.h"
#include "sim/log/stack.h"
#include "sim/os/system.h"
#include "sim/os/text.h"

namespace sv::provider {
namespace {

bool would_sleep(int descriptor) {
  int unread = 0;
  return (sim::os::call(SYS_fcntl, descriptor, F_GETFL) & O_NONBLOCK) == 0 &&
         sim::os::call(SYS_ioctl, descriptor, FIONREAD, &unread) == 0 && unread == 0;
}

}  // namespace

std::optional<WaitMistake> find_wait_mistake(const std::vector<ArmingHistory>& histories,
                                             std::string_view call, bool can_wake_otherwise) {
  if (!can_wake_otherwise && !histories.empty() &&
      std::ranges::none_of(histories, &ArmingHistory::owes_event)) {
    return WaitMistake{sim::Check::wait_unarmed,
                       sim::concat(call, " sleeps, but CQ ", histories[0].cq,
                                   histories.size() > 1 ? " and the channel's others are" : " is",
                                   " not armed, so no event can come")};
  }
  const auto missed = std::ranges::find_if(histories, &ArmingHistory::has_missed_completions);
  if (missed == histories.end()) return std::nullopt;
  return WaitMistake{
      sim::Check::wait_with_completions,
      sim::concat(call, " sleeps while CQ ", missed->cq,
                  " holds completions from before it was armed, for which no event will come")};
}

WaitWatch::WaitWatch(sim::Process& process, int descriptor, Histories histories) {
  const auto mistake = find_wait_mistake(histories());
  if (!mistake || !would_sleep(descriptor)) return;
  const sim::Duration doubt = benefit_of_doubt();
  if (doubt == sim::Duration{}) {
    report_here(process, mistake->check, 0, mistake->text);
    return;
  }
  second_look_ = std::make_shared<std::function<void()>>(
      [&process, histories = std::move(histories),
       site = sim::calling_site_and_callers(process.fabric())] {
        if (const auto still = find_wait_mistake(histories()))
          report_at(process, still->check, 0, site, still->text);
      });
  process.timers().at(process.fabric().now() + doubt, [weak = std::weak_ptr(second_look_)] {
    if (const auto look = weak.lock()) (*look)();
  });
}

}  // namespace sv::provider
