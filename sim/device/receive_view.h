// A receive queue as responders see it: finding its WQEs, and taking the next.
#pragma once

#include <optional>

#include "sim/fabric/contexts.h"
#include "sim/fabric/fabric.h"

namespace sv::sim {

// A "slot" is an offset in a QP's own queue, and a slot's tag in a shared one.
class ReceiveView {
 public:
  ReceiveView(const Fabric& fabric, ReceiveQueueContext& queue, Ref<ReceiveStorage> storage)
      : fabric_(fabric),
        queue_(queue),
        first_(storage.offset() + sizeof(ReceiveStorage)),
        slots_(fabric.at(storage).slots),
        stride_(fabric.at(storage).stride),
        wqes_(fabric.array_at(first_, slots_, stride_)) {}
  ReceiveView(const Fabric& fabric, ReceiveQueueContext& queue)
      : ReceiveView(fabric, queue, queue.storage) {}

  ReceiveWqe& wqe(uint32_t slot) const {
    return *reinterpret_cast<ReceiveWqe*>(wqes_ + uint64_t{slot & (slots_ - 1)} * stride_);
  }

  // Of a shared queue: one more than the offset, above the tag.
  std::atomic<uint64_t>& order(uint32_t offset) const {
    return fabric_.at_offset<std::atomic<uint64_t>>(first_ + uint64_t{slots_} * (stride_ & ~7U) +
                                                    (offset & (slots_ - 1)) * sizeof(uint64_t));
  }

  // The WQE itself says that it is there, so the poster's index stays in the poster's cache.
  std::optional<uint32_t> slot_at(uint32_t offset) const {
    if (!queue_.shared) {
      if (wqe(offset).posted_as.load(std::memory_order_acquire) == offset + 1) return offset;
    } else if (const uint64_t cell = order(offset).load(std::memory_order_acquire);
               cell >> 32 == offset + 1U) {
      return static_cast<uint32_t>(cell);
    }
    return std::nullopt;
  }

  bool has_receive() const {
    const uint32_t taken = queue_.taken;
    return slot_at(taken) || queue_.taken != taken;
  }

  // Takes the next receive for the QP `taker`. `hold(HeldReceive)` records a step, and is false if
  // it may not be made. `is_revoked()` is of the accesses that this relies on.
  template <class Hold, class IsRevoked>
  bool take(hw::Qpn taker, Hold hold, IsRevoked is_revoked) const {
    if (queue_.shared) return take_shared(taker, hold, is_revoked);
    constexpr uint32_t kAhead = 4;
    const uint32_t next = queue_.taken.load(std::memory_order_relaxed);
    if (!slot_at(next) || !hold({Stage::filling, 0, next})) return false;
    __builtin_prefetch(&wqe(next + kAhead));
    move_past(next);
    return true;
  }

  // For a responder that was cut off: whether its QP got the slot. If not, it no longer can.
  bool finish_taking(hw::Qpn taker, uint32_t slot) const;

 private:
  using Stage = HeldReceive::Stage;
  static constexpr int kTries = 1024;  // each fails only by a race, or on a damaged queue

  // The claim decides who has the receive. Anyone may then move `taken` past it.
  template <class Hold, class IsRevoked>
  bool take_shared(hw::Qpn taker, Hold hold, IsRevoked is_revoked) const {
    for (int tries = 0; tries < kTries; ++tries) {
      const uint32_t next = queue_.taken;
      const auto slot = slot_at(next);
      if (!slot && queue_.taken == next) return false;
      if (!slot) continue;
      os::prefetch_for_write(&wqe(*slot));
      std::atomic<ReceiveClaim>& word = claim_of(*slot);
      ReceiveClaim seen = word;
      if (is_revoked()) return false;
      if (seen == ReceiveClaim::moved()) continue;
      if (!seen.is_open(*slot)) {
        move_past(next);
        continue;
      }
      if (!hold({Stage::taking, seen.state, *slot}) || is_revoked()) return false;
      if (word.compare_exchange_strong(seen, ReceiveClaim::won(*slot, taker))) {
        move_past(next);
        return hold({Stage::filling, 0, *slot});
      }
      if (!hold({Stage::none, 0, *slot})) return false;
    }
    return false;
  }

  std::atomic<ReceiveClaim>& claim_of(uint32_t slot) const;
  void move_past(uint32_t offset) const {
    queue_.taken.compare_exchange_strong(offset, offset + 1);
  }

  const Fabric& fabric_;
  ReceiveQueueContext& queue_;
  const uint64_t first_;
  uint32_t slots_;
  const uint32_t stride_;
  std::byte* const wqes_;
};

}  // namespace sv::sim
