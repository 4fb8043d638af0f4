#include "provider/checks/single_user.h"

#include "provider/checks/finding.h"
#include "sim/log/stack.h"
#include "sim/os/text.h"

namespace sv::provider {

bool SingleUser::enter(sim::Process& process) {
  const sim::Frame site = sim::calling_site_and_callers(process.fabric());
  pthread_t other = 0;
  if (inside_.compare_exchange_strong(other, pthread_self())) {
    entered_at_.store(site, std::memory_order_relaxed);
    return true;
  }
  if (other == pthread_self()) return false;
  report_at(process, sim::Check::concurrent_use, 0, site,
            sim::concat("two threads are inside ", name_, ", which an adapter does not lock"),
            {sim::Related{{"other thread entered"}, entered_at_}});
  return false;
}

}  // namespace sv::provider
