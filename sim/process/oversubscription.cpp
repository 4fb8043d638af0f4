#include "sim/process/oversubscription.h"

#include <sched.h>
#include <sys/resource.h>

#include <algorithm>
#include <utility>

#include "sim/fabric/fabric.h"

namespace sv::sim {

void Oversubscription::measure(const Fabric& fabric) {
  // A spinner with a processor to itself is preempted once or twice a tick; one that shares, by
  // every time slice.
  constexpr long kFewPreemptions = 6;
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  const long before = std::exchange(preemptions_, usage.ru_nivcsw);
  const bool is_contended = before >= 0 && usage.ru_nivcsw - before > kFewPreemptions;

  cpu_set_t processors;
  int count = 0;
  fabric.for_each_process([&](ProcessId) { ++count; });
  // A process pinned to one processor has most likely been given it alone.
  const bool oversubscribed = sched_getaffinity(0, sizeof processors, &processors) == 0 &&
                              count > std::max(CPU_COUNT(&processors), 2);
  spin_limit_ = oversubscribed ? kOversubscribedSpins : is_contended ? kContendedSpins : 0;
}

}  // namespace sv::sim
