// A receive queue as the device has it: its own object, with one poster and many consumers.
#pragma once

#include <optional>
#include <span>

#include "sim/fabric/contexts.h"
#include "sim/process/process.h"

namespace sv::sim {

// Finds the WQEs. A "slot" is an offset in a QP's own queue, and a slot's tag in a shared one.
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

  // Takes the next receive. `hold(HeldReceive)` records a step, and is false if it may not be made.
  template <class Hold>
  bool take(Hold hold) const {
    using Stage = HeldReceive::Stage;
    constexpr uint32_t kAhead = 4;
    const uint32_t next = queue_.taken.load(std::memory_order_relaxed);
    uint32_t taken = next;
    if (!queue_.shared) {
      if (!slot_at(next) || !hold({Stage::filling, 0, next})) return false;
      __builtin_prefetch(&wqe(next + kAhead));
      queue_.taken.compare_exchange_strong(taken, next + 1);
      return true;
    }
    for (int tries = 0; tries < 1024; ++tries) {
      const auto slot = slot_at(taken);
      if (!slot && std::exchange(taken, queue_.taken) == queue_.taken) break;
      if (!slot) continue;
      if (!hold({Stage::taking, taken, *slot})) break;
      if (!queue_.taken.compare_exchange_strong(taken, taken + 1)) continue;
      if (!hold({Stage::filling, 0, *slot})) break;
      wqe(*slot).posted_as.store(1, std::memory_order_release);
      return true;
    }
    return false;
  }

 private:
  const Fabric& fabric_;
  ReceiveQueueContext& queue_;
  const uint64_t first_;
  uint32_t slots_;
  const uint32_t stride_;
  std::byte* const wqes_;
};

// The owner's side. One thread at a time.
class ReceiveQueue {
 public:
  ReceiveQueue(Process& process, uint32_t capacity, uint32_t max_sge, uint32_t pd, bool shared);

  ReceiveQueueContext& context() const { return *context_; }
  Ref<ReceiveQueueContext> ref() const { return context_.ref(); }
  uint32_t posted() const { return posted_; }

  // `tag` is for a shared queue alone.
  void post(std::span<const ibv_sge> sges, uint32_t tag = 0) {
    ReceiveWqe& wqe = view_->wqe(shared_ ? tag : posted_);
    wqe.sge_count = static_cast<uint32_t>(sges.size());
    for (size_t index = 0; index < sges.size(); ++index) wqe.sges()[index] = sges[index];
    if (shared_) {
      wqe.posted_as.store(0, std::memory_order_relaxed);
      view_->order(posted_).store(uint64_t{posted_ + 1} << 32 | tag, std::memory_order_release);
    } else {
      wqe.posted_as.store(posted_ + 1, std::memory_order_release);
    }
    context_->posted.store(++posted_, std::memory_order_release);
  }

  // Of a shared queue, while responders go on taking from it.
  void resize(uint32_t capacity);

  // Of a QP's own, once no responder is inside.
  void clear() { context_->taken = context_->retired = posted_; }

  // Whether a WQE that is posted and not yet taken has this lkey.
  bool has_waiting_with(hw::Key key) const;

 private:
  Shared<ReceiveStorage> make_storage(uint32_t capacity) const;

  Process& process_;
  const bool shared_;
  const uint32_t stride_;
  Shared<ReceiveQueueContext> context_;
  Shared<ReceiveStorage> storage_;
  std::optional<ReceiveView> view_;
  uint32_t slots_;
  uint32_t posted_ = 0;
};

// Finishes or undoes the step at which a responder was killed or stopped, and gives the result.
HeldReceive settle_held_receive(Fabric& fabric, std::atomic<HeldReceive>& word,
                                ReceiveQueueContext& queue, const CqBinding& binding);

// For the owner of a shared queue: whether a responder that ended while `taking` had got it.
bool was_taken_in_vain(Process& process, HeldReceive held, ReceiveQueueContext& queue);

}  // namespace sv::sim
