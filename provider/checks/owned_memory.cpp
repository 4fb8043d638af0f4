#include "provider/checks/owned_memory.h"

extern "C" {
[[gnu::weak, gnu::visibility("default")]] void __asan_poison_memory_region(void* start,
                                                                           size_t bytes);
[[gnu::weak, gnu::visibility("default")]] void __asan_unpoison_memory_region(void* start,
                                                                             size_t bytes);
}

namespace sv::provider {

// When we are built with it too, our own accesses would be caught.
bool OwnedMemory::has_sanitizer() {
#ifdef __SANITIZE_ADDRESS__
  return false;
#else
  return __asan_poison_memory_region != nullptr;
#endif
}

// The end if none overlaps it.
OwnedMemory::Clusters::iterator OwnedMemory::first_in(sim::Range range) {
  const auto after = clusters_.upper_bound(range.first);
  if (after != clusters_.begin() && std::prev(after)->second.end > range.first)
    return std::prev(after);
  return after != clusters_.end() && after->first < range.end ? after : clusters_.end();
}

void OwnedMemory::unpoison(Clusters::value_type& cluster) {
  auto& [first, details] = cluster;
  if (std::exchange(details.is_poisoned, false))
    __asan_unpoison_memory_region(reinterpret_cast<void*>(first), details.end - first);
}

bool OwnedMemory::claim(sim::Range buffer, bool is_receive) {
  const std::lock_guard lock(mutex_);
  Cluster joined{buffer.end, 1, is_receive, false};
  uint64_t first = buffer.first;
  for (auto other = first_in(buffer); other != clusters_.end() && other->first < buffer.end;) {
    unpoison(*other);
    first = std::min(first, other->first);
    joined = {std::max(joined.end, other->second.end), joined.claims + other->second.claims,
              joined.has_receive || other->second.has_receive, true};
    spare_ = clusters_.extract(other++);
  }
  if (spare_) {
    spare_.key() = first;
    spare_.mapped() = joined;
    clusters_.insert(std::move(spare_));
  } else {
    clusters_.emplace(first, joined);
  }
  is_empty_.store(false, std::memory_order_relaxed);
  return joined.is_shared;
}

bool OwnedMemory::release(sim::Range buffer) {
  const std::lock_guard lock(mutex_);
  const auto cluster = first_in(buffer);
  if (cluster == clusters_.end()) return true;
  const bool is_shared = cluster->second.is_shared;
  unpoison(*cluster);
  if (--cluster->second.claims == 0) spare_ = clusters_.extract(cluster);
  is_empty_.store(clusters_.empty(), std::memory_order_relaxed);
  return is_shared;
}

bool OwnedMemory::share(sim::Range buffer) {
  if (is_empty_.load(std::memory_order_relaxed)) return false;
  const std::lock_guard lock(mutex_);
  bool has_receive = false;
  for (auto other = first_in(buffer); other != clusters_.end() && other->first < buffer.end;
       ++other) {
    unpoison(*other);
    other->second.is_shared = true;
    has_receive = has_receive || other->second.has_receive;
  }
  return has_receive;
}

void OwnedMemory::poison(sim::Range buffer) {
  const std::lock_guard lock(mutex_);
  const auto cluster = first_in(buffer);
  if (cluster == clusters_.end() || cluster->second.is_shared) return;
  cluster->second.is_poisoned = true;
  __asan_poison_memory_region(reinterpret_cast<void*>(buffer.first), buffer.length());
}

void OwnedMemory::lift_poison(sim::Range buffer) {
  if (!has_sanitizer()) return;
  const std::lock_guard lock(mutex_);
  if (const auto cluster = first_in(buffer); cluster != clusters_.end()) unpoison(*cluster);
}

}  // namespace sv::provider
