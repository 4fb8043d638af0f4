#include "sim/process/doorbells.h"

#include "sim/os/hash.h"

namespace sv::sim {

void Doorbells::put_off(std::weak_ptr<Doorbell> doorbell) {
  std::unique_lock lock(mutex_);
  queue_.push_back(std::move(doorbell));
  lock.unlock();
  pending_ = true;
  if (timer_set_.exchange(true)) return;
  timers_.at(fabric_.now() + kBound, [this] {
    timer_set_ = false;
    ring_all();
  });
}

void Doorbells::ring_all() {
  if (!pending_.exchange(false)) return;
  std::unique_lock lock(mutex_);
  auto due = std::exchange(queue_, {});
  lock.unlock();
  if (is_random(fabric_.config().schedule)) {
    const uint64_t round = ++rounds_;
    for (size_t left = due.size(); left > 1; --left) {
      std::swap(due[left - 1], due[mix(fabric_.config().seed, round, left) % left]);
    }
  }
  for (const auto& entry : due) {
    if (const auto doorbell = entry.lock()) doorbell->ring_late();
  }
}

}  // namespace sv::sim
