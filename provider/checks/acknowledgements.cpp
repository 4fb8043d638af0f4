#include "provider/checks/acknowledgements.h"

#include "provider/checks/finding.h"
#include "sim/os/text.h"

namespace sv::provider {
namespace {

void explain_wait(sim::Process& process, const EventAccount& account, uint32_t acknowledged) {
  const bool is_over = static_cast<int32_t>(acknowledged - account.delivered) > 0;
  const std::string text = sim::concat(
      "destroying ", account.object, is_over ? " will wait for ever: it got " : " waits: it got ",
      sim::counted(account.delivered, sim::concat(account.sort, " event")),
      ", and the program has acknowledged ", acknowledged);
  if (process.fabric().records(sim::Recording::checks)) {
    return report_here(
        process, is_over ? sim::Check::events_overacknowledged : sim::Check::events_unacknowledged,
        0, text);
  }
  sim::note(process.fabric(),
            {.kind = sim::NoteKind::hint, .owner = process.id(), .with_stack = true}, text);
}

}  // namespace

void await_acknowledgements(sim::Process& process, const EventAccount& account) {
  const sim::os::Uncancellable uncancellable;
  pthread_mutex_lock(&account.mutex);
  if (account.acknowledged != account.delivered) {
    timespec doubt_ends{};
    clock_gettime(CLOCK_REALTIME, &doubt_ends);
    doubt_ends.tv_sec += std::chrono::ceil<std::chrono::seconds>(benefit_of_doubt()).count();
    while (account.acknowledged != account.delivered &&
           pthread_cond_timedwait(&account.changed, &account.mutex, &doubt_ends) == 0) {
    }
    if (account.acknowledged != account.delivered)
      explain_wait(process, account, account.acknowledged);
    while (account.acknowledged != account.delivered)
      pthread_cond_wait(&account.changed, &account.mutex);
  }
  pthread_mutex_unlock(&account.mutex);
}

}  // namespace sv::provider
