// A receive queue as the device has it: its own object, with one poster and many consumers.
#pragma once

#include <optional>
#include <span>

#include "sim/device/receive_view.h"
#include "sim/process/process.h"

namespace sv::sim {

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
      wqe.claim.store({tag, 0}, std::memory_order_relaxed);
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

}  // namespace sv::sim
