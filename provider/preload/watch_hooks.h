// What the provider is told of calls that are not its own: those that release memory, for pinning,
// and those that sleep, for `--check`. No hook changes errno.
#pragma once

#include <poll.h>

#include <atomic>
#include <cstdint>

#include "sim/memory/release.h"

namespace sv::provider {

struct WatchHooks {
  // While this is 0, the next three are not called.
  const std::atomic<uint64_t>& (*pins_made)();
  // These take whole pages. See sim/memory/pinned_pages.h.
  void (*releasing)(uint64_t first, uint64_t end, sim::Release call);
  void (*released)(uint64_t first, uint64_t end, sim::Release call, uint64_t pins, uint64_t copy);
  void (*detaching)(uint64_t segment);

  // On these descriptors, or else on those of `epoll`. A result other than null is to be cleared
  // once the sleep is over.
  std::atomic<int64_t>* (*sleeping)(const pollfd* descriptors, nfds_t count, int epoll);
};

extern const WatchHooks kWatchHooks;

}  // namespace sv::provider
