// The memory that an SGE names, as the checks may look at it.
#pragma once

#include "provider/checks/snapshot.h"
#include "sim/memory/pin.h"
#include "sim/process/process.h"

namespace sv::provider {

class Buffer {
 public:
  // False unless the SGE has bytes, in ordinary memory that the key allows it.
  Buffer(sim::Process& process, uint32_t pd, const ibv_sge& sge, uint32_t rights = 0);

  explicit operator bool() const { return entry_ != nullptr; }
  sim::Range range() const { return range_; }
  // Only then do we learn of the device's writes to it.
  bool is_pinned() const { return entry_ != nullptr && entry_->pin; }

  // Whether the program has let go of its pages.
  bool is_released() const { return gap() != nullptr; }
  // Reports it if so. `user` is like "a SEND".
  void check_held(std::string_view user, uint32_t qp, sim::Frame site) const;

  // These give nothing if it cannot be read safely.
  std::optional<Snapshot> snapshot() const;
  std::optional<Change> change_since(const Snapshot& snapshot) const;

  void fill(std::byte value) const;

 private:
  sim::Pin::Gap* gap() const {
    return is_pinned() ? process_.fabric().at(entry_->pin).gap_in(range_) : nullptr;
  }
  std::span<std::byte> bytes() const;

  sim::Process& process_;
  const sim::KeyEntry* entry_ = nullptr;
  sim::Range range_;
};

}  // namespace sv::provider
