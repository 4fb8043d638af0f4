#include "sim/process/doorbells.h"

#include <vector>

#include "sim/os/hash.h"
#include "sim/os/sanitizer.h"

namespace sv::sim {

Doorbells::~Doorbells() { queue_.consume_all(std::default_delete<Entry>()); }

void Doorbells::put_off(std::weak_ptr<Doorbell> doorbell) {
  const os::UntrackedAllocations tagged_nodes;
  queue_.push(new Entry(std::move(doorbell)));
  pending_ = true;
  if (timer_set_.exchange(true)) return;
  timers_.at(fabric_.now() + kBound, [this] {
    timer_set_ = false;
    ring_all();
  });
}

void Doorbells::ring_all() {
  if (!pending_.exchange(false)) return;
  std::vector<std::unique_ptr<Entry>> due;
  queue_.consume_all([&](Entry* entry) { due.emplace_back(entry); });
  if (is_random(fabric_.config().schedule)) {
    const uint64_t round = ++rounds_;
    for (size_t left = due.size(); left > 1; --left) {
      std::swap(due[left - 1], due[mix(fabric_.config().seed, round, left) % left]);
    }
  }
  for (const auto& entry : due) {
    if (const auto doorbell = entry->lock()) doorbell->ring_late();
  }
}

}  // namespace sv::sim
