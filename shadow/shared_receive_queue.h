// The shadow of an SRQ. Its receives finish out of order and on several CQs, so each has a slot,
// and its CQE carries the slot's tag.
#pragma once

#include <array>
#include <atomic>
#include <boost/lockfree/stack.hpp>
#include <memory>
#include <optional>
#include <utility>

#include "shadow/work_queue.h"

namespace sv::shadow {

// One thread at a time posts or resizes; any number poll.
class SharedReceiveQueue {
 public:
  explicit SharedReceiveQueue(uint32_t capacity) : unused_(0) { resize(capacity); }

  uint32_t size() const { return outstanding_; }
  uint32_t room() const { return capacity_ - outstanding_; }

  // To no less than size(). Slots are only ever added, so pollers need no lock.
  void resize(uint32_t capacity) {
    for (; slots_ < capacity; ++slots_) {
      auto& page = pages_[slots_ / kPageSlots];
      if (!page) page = std::make_unique<Page>();
      unused_.push(slots_);
    }
    capacity_ = capacity;
  }

  // There must be room. Gives the tag for the WQE.
  uint32_t post(uint64_t wr_id) {
    uint32_t index = 0;
    unused_.pop(index);
    Slot& slot = slot_at(index);
    slot.wr_id = wr_id;
    ++outstanding_;
    const uint32_t tag = hw::make_slot_tag(index, ++slot.uses);
    slot.tag.store(tag, std::memory_order_release);
    return tag;
  }

  // The receive's wr_id, and its slot is free again. None for a stale tag.
  std::optional<uint64_t> take(uint32_t tag) {
    const uint32_t index = hw::slot_of_tag(tag);
    if (index >= slots_) return std::nullopt;
    Slot& slot = slot_at(index);
    if (!slot.tag.compare_exchange_strong(tag, hw::kNoSlot)) return std::nullopt;
    const uint64_t wr_id = slot.wr_id;
    unused_.push(index);
    --outstanding_;
    return wr_id;
  }

 private:
  static constexpr uint32_t kPageSlots = 256;

  struct Slot {
    uint64_t wr_id = 0;
    std::atomic<uint32_t> tag = hw::kNoSlot;
    uint16_t uses = 0;
  };
  using Page = std::array<Slot, kPageSlots>;

  Slot& slot_at(uint32_t index) { return (*pages_[index / kPageSlots])[index % kPageSlots]; }

  std::array<std::unique_ptr<Page>, hw::kMaxSlots / kPageSlots> pages_;
  boost::lockfree::stack<uint32_t> unused_;
  std::atomic<uint32_t> slots_ = 0;
  std::atomic<uint32_t> outstanding_ = 0;
  uint32_t capacity_ = 0;
};

// What stands on a CQ for a QP that takes from an SRQ, or for an XRC SRQ. An error never flushes
// the SRQ: only the one receive that the QP had taken.
class SharedReceiver final : public WorkQueue {
 public:
  explicit SharedReceiver(SharedReceiveQueue& queue) : queue_(queue) {}

  bool match(const hw::Cqe& cqe) override { return (matched_ = queue_.take(cqe.key)).has_value(); }

  bool retire(const hw::Cqe& cqe, Completion& completion) override {
    completion = {.wr_id = matched_.value_or(0),
                  .status = static_cast<ibv_wc_status>(cqe.status),
                  .qpn = cqe.local_qpn,
                  .cqe = &cqe};
    return true;
  }

  bool is_walking() const override { return false; }

  void halt(const hw::Cqe& terminal) override {
    if (const auto wr_id = queue_.take(terminal.key)) {
      to_flush_ = {.wr_id = *wr_id, .status = IBV_WC_WR_FLUSH_ERR, .qpn = terminal.local_qpn};
    }
  }

  bool flush(Completion& completion) override {
    if (!to_flush_) return false;
    completion = *std::exchange(to_flush_, std::nullopt);
    return true;
  }

  void purge(const hw::Cqe& cqe) override { queue_.take(cqe.key); }
  void clear() override { to_flush_.reset(); }

 private:
  SharedReceiveQueue& queue_;
  std::optional<uint64_t> matched_;
  std::optional<Completion> to_flush_;
};

}  // namespace sv::shadow
