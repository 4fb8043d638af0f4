// Locked memory, counted as Linux counts it: in whole pages for each process, and again for each
// registration of the same page.
#pragma once

#include "provider/verbs/core/object.h"

namespace sv::provider {

// One object's share.
class LockedMemory {
 public:
  LockedMemory() = default;
  // Throws ENOMEM beyond the device's `memlock`, or EPERM if that is 0.
  LockedMemory(const Object& owner, uint64_t bytes);
  LockedMemory(LockedMemory&& other) noexcept : bytes_(std::exchange(other.bytes_, 0)) {}
  LockedMemory& operator=(LockedMemory other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~LockedMemory();

 private:
  uint64_t bytes_ = 0;
};

// What the rings of an adapter such as mlx5 take, at the least.
uint64_t cq_ring_bytes(uint32_t entries);
uint64_t send_ring_bytes(uint32_t wrs);
uint64_t receive_ring_bytes(uint32_t wrs, uint32_t sges);

}  // namespace sv::provider
