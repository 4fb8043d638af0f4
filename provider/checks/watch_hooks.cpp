#include "provider/preload/watch_hooks.h"

#include "provider/checks/sleepers.h"
#include "sim/memory/pinned_pages.h"

namespace sv::provider {
namespace {

void releasing(uint64_t first, uint64_t end, sim::Release call) {
  const sim::os::ErrnoKeeper keeper;
  sim::keep_pages({first, end}, call);
}

void released(uint64_t first, uint64_t end, sim::Release call, uint64_t pins, uint64_t copy) {
  const sim::os::ErrnoKeeper keeper;
  sim::note_pages_gone({first, end}, call, pins, copy);
}

void detaching(uint64_t segment) {
  const sim::os::ErrnoKeeper keeper;
  sim::MappingReader mappings({segment, UINT64_MAX});
  const auto mapping = mappings.next();
  if (mapping && mapping->range.first == segment && mapping->path.starts_with("/SYSV"))
    sim::keep_pages(mapping->range, sim::Release::shmdt);
}

}  // namespace

constinit const WatchHooks kWatchHooks{sim::pins_made, releasing, released, detaching, note_sleep};

}  // namespace sv::provider
