#include "sim/device/receive_view.h"

namespace sv::sim {

// A resize waits for its accessors, or revokes them, before the next begins: one hop is enough.
std::atomic<ReceiveClaim>& ReceiveView::claim_of(uint32_t slot) const {
  std::atomic<ReceiveClaim>& here = wqe(slot).claim;
  if (here.load() != ReceiveClaim::moved()) return here;
  const auto& storage = fabric_.at_offset<ReceiveStorage>(first_ - sizeof(ReceiveStorage));
  return ReceiveView(fabric_, queue_, storage.successor).wqe(slot).claim;
}

bool ReceiveView::finish_taking(hw::Qpn taker, uint32_t slot) const {
  bool is_won = !queue_.shared;
  for (int tries = 0; tries < kTries && !is_won; ++tries) {
    std::atomic<ReceiveClaim>& word = claim_of(slot);
    ReceiveClaim seen = word;
    is_won = seen == ReceiveClaim::won(slot, taker);
    if (is_won || seen == ReceiveClaim::moved()) continue;
    if (!seen.is_open(slot) || word.compare_exchange_strong(seen, seen.reopened())) return false;
  }
  if (const uint32_t next = queue_.taken; is_won && slot_at(next) == slot) move_past(next);
  return is_won;
}

}  // namespace sv::sim
