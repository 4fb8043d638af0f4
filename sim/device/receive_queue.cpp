#include "sim/device/receive_queue.h"

#include <bit>

#include "sim/device/completions.h"

namespace sv::sim {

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
      to.posted_as = from.posted_as.load();
      to.sge_count = from.sge_count;
      std::memcpy(to.sges(), from.sges(), stride_ - sizeof(ReceiveWqe));
      const uint32_t offset = posted_ - slots_ + index;
      larger.order(offset) = view_->order(offset).load();
    }
    context_->storage = storage.ref();
    process_.quiesce();
    storage_ = std::move(storage);
    slots_ = std::bit_ceil(capacity);
    view_.emplace(larger);
  }
  context_->capacity = capacity;
}

bool ReceiveQueue::has_waiting_with(hw::Key key) const {
  for (uint32_t left = std::min(posted_ - context_->taken, slots_); left > 0; --left) {
    const auto slot = view_->slot_at(posted_ - left);
    if (!slot) continue;
    ReceiveWqe& wqe = view_->wqe(*slot);
    for (const ibv_sge& sge : std::span(wqe.sges(), std::min<size_t>(wqe.sge_count, kMaxSges))) {
      if (sge.lkey == key.value() && sge.length != 0) return true;
    }
  }
  return false;
}

HeldReceive settle_held_receive(Fabric& fabric, std::atomic<HeldReceive>& word,
                                ReceiveQueueContext& queue, const CqBinding& binding) {
  using Stage = HeldReceive::Stage;
  HeldReceive held = word;
  if (uint32_t offset = held.slot; held.is_held() && !queue.shared && queue.taken == offset) {
    queue.taken.compare_exchange_strong(offset, offset + 1);
  }
  if (held.stage != Stage::completing) return held;
  const CqRing ring(fabric, fabric.at(binding.cq).ring);
  const uint32_t position = held.position_near(ring.limit());
  if (ring.phase(position) == CqRing::Phase::claimed) ring.abandon(position);
  const auto phase = ring.phase(position);
  // Once the ring has gone round, the poller has been past it, and its count tells.
  const bool completed = phase
                             ? phase == CqRing::Phase::ready
                             : queue.shared || static_cast<int32_t>(queue.retired - held.slot) > 0;
  const HeldReceive settled = held.at(completed ? Stage::none : Stage::filling);
  return word.compare_exchange_strong(held, settled) ? settled : held;
}

bool was_taken_in_vain(Process& process, HeldReceive held, ReceiveQueueContext& queue) {
  const uint32_t taken = queue.taken;
  if (held.stage != HeldReceive::Stage::taking || held.position_near(taken) == taken) return false;
  process.quiesce();  // if another responder got it, that one has said so by now
  return ReceiveView(process.fabric(), queue).wqe(held.slot).posted_as == 0;
}

}  // namespace sv::sim
