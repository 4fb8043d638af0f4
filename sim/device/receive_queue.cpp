#include "sim/device/receive_queue.h"

#include <bit>
#include <cstring>

namespace sv::sim {
namespace {

void move_claim(ReceiveWqe& from, ReceiveWqe& to) {
  ReceiveClaim claim = from.claim;
  // A claim changes a few times at most, unless someone is scribbling.
  for (int tries = 0; tries < 64; ++tries) {
    to.claim = claim;
    if (from.claim.compare_exchange_strong(claim, ReceiveClaim::moved())) return;
  }
}

}  // namespace

ReceiveQueue::ReceiveQueue(Process& process, uint32_t capacity, uint32_t max_sge, uint32_t pd,
                           bool shared)
    : process_(process),
      shared_(shared),
      stride_(static_cast<uint32_t>(sizeof(ibv_sge)) * (max_sge + 1)),
      context_(process.arena()),
      storage_(make_storage(capacity)),
      slots_(storage_->slots) {
  context_->kind = Numbered::srq;
  context_->shared = shared;
  context_->pd = pd;
  context_->capacity = capacity;
  context_->storage = storage_.ref();
  view_.emplace(process.fabric(), *context_);
}

Shared<ReceiveStorage> ReceiveQueue::make_storage(uint32_t capacity) const {
  const uint32_t slots = std::bit_ceil(capacity);
  Shared<ReceiveStorage> storage(
      process_.arena(),
      sizeof(ReceiveStorage) + slots * (stride_ + (shared_ ? sizeof(uint64_t) : 0)));
  *storage = {slots, stride_};
  return storage;
}

void ReceiveQueue::resize(uint32_t capacity) {
  if (capacity > slots_) {
    Shared<ReceiveStorage> storage = make_storage(capacity);
    const ReceiveView larger(process_.fabric(), *context_, storage.ref());
    for (uint32_t index = 0; index < slots_; ++index) {
      ReceiveWqe& from = view_->wqe(index);
      ReceiveWqe& to = larger.wqe(index);
      to.sge_count = from.sge_count;
      std::memcpy(to.sges(), from.sges(), stride_ - sizeof(ReceiveWqe));
      const uint32_t offset = posted_ - slots_ + index;
      larger.order(offset) = view_->order(offset).load();
    }
    // A responder that finds a claim moved goes on in the new storage, so it never waits for us.
    storage_->successor = storage.ref();
    for (uint32_t index = 0; index < slots_; ++index) {
      move_claim(view_->wqe(index), larger.wqe(index));
    }
    context_->storage = storage.ref();
    process_.synchronize();
    storage_ = std::move(storage);
    slots_ = std::bit_ceil(capacity);
    view_.emplace(larger);
  }
  context_->capacity = capacity;
}

}  // namespace sv::sim
