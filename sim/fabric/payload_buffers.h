// Where a process's small SENDs wait for the poll, if they are too long for a CQE.
#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <optional>

#include "sim/fabric/ids.h"

namespace sv::sim {

// A buffer is its sender's until the CQE is published, and then the poller's. A sender that is
// killed in between takes one buffer with it.
class PayloadBuffers {
 public:
  static constexpr uint32_t kBytes = 256;

  std::optional<uint32_t> take() {
    const uint32_t index = std::countr_one(taken_.load(std::memory_order_relaxed));
    if (index == buffers_.size() || (taken_.fetch_or(bit(index)) & bit(index)) != 0)
      return std::nullopt;
    return index;
  }
  void give_back(uint32_t index) { taken_ &= ~bit(index); }
  std::byte* operator[](uint32_t index) { return buffers_[index % buffers_.size()].data(); }

 private:
  static uint64_t bit(uint32_t index) { return uint64_t{1} << index % 64; }

  std::atomic<uint64_t> taken_;
  alignas(kCacheLine) std::array<std::array<std::byte, kBytes>, 64> buffers_;
};

}  // namespace sv::sim
