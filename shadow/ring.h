#pragma once

#include <algorithm>
#include <atomic>
#include <bit>
#include <vector>

#include "hardware/formats.h"

namespace sv::shadow {

// The entries of one work queue. One thread at a time posts, and one at a time polls; the poller
// walks the entries in place. Offsets are those of the device's WQEs.
template <class Entry>
class Ring {
 public:
  explicit Ring(uint32_t capacity, hw::WqeOffset first = {})
      : entries_(std::bit_ceil(capacity)),
        mask_(static_cast<uint32_t>(entries_.size() - 1)),
        capacity_(capacity),
        oldest_(first),
        end_(first) {}

  hw::WqeOffset oldest() const { return oldest_.load(std::memory_order_acquire); }
  hw::WqeOffset end() const { return end_.load(std::memory_order_acquire); }
  uint32_t size() const { return end().since(oldest()); }
  uint32_t room() const { return capacity_ - size(); }
  bool holds(hw::WqeOffset offset) const { return offset.since(oldest()) < size(); }

  const Entry& operator[](hw::WqeOffset offset) const { return entries_[offset.value() & mask_]; }

  // The poster. There must be room.
  void push(const Entry& entry) {
    const hw::WqeOffset offset = end();
    entries_[offset.value() & mask_] = entry;
    end_.store(offset + 1, std::memory_order_release);
  }

  // The poller. The entry is copied out, since its slot is the poster's from then on.
  Entry pop() {
    const Entry entry = (*this)[oldest()];
    drop_until(oldest() + 1);
    return entry;
  }
  void drop_until(hw::WqeOffset offset) { oldest_.store(offset, std::memory_order_release); }
  void clear() {
    drop_until(end());
    flush_pending_ = 0;
  }

  // Entries that the device will never complete await their flush. They are the oldest.
  void flush_until(hw::WqeOffset offset) {
    if (const uint32_t count = offset.since(oldest()); count <= size())
      flush_pending_ = std::max(flush_pending_, count);
  }
  uint32_t flush_pending() const { return flush_pending_; }
  Entry pop_flushed() {
    --flush_pending_;
    return pop();
  }

 private:
  std::vector<Entry> entries_;
  const uint32_t mask_;
  const uint32_t capacity_;
  std::atomic<hw::WqeOffset> oldest_;
  std::atomic<hw::WqeOffset> end_;
  uint32_t flush_pending_ = 0;
};

}  // namespace sv::shadow
