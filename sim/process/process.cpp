#include "sim/process/process.h"

#include "sim/process/peer_access.h"

namespace sv::sim {

Process::Process(Fabric& fabric, ProcessId id)
    : fabric_(fabric),
      id_(id),
      arena_(fabric, id),
      timers_(fabric, id),
      doorbells_(fabric, timers_),
      numbers_(arena_, id),
      keys_(arena_, id),
      peers_(fabric, id),
      rules_(fabric) {}

void Process::run_hooks() {
  std::unique_lock lock(hooks_mutex_);
  std::erase_if(hooks_, [](const auto& hook) { return hook.expired(); });
  const auto hooks = hooks_;
  lock.unlock();
  for (const auto& weak : hooks) {
    if (const auto hook = weak.lock()) (*hook)();
  }
}

std::shared_ptr<Process::Hook> Process::add_hook(Hook hook) {
  auto kept = std::make_shared<Hook>(std::move(hook));
  const std::lock_guard lock(hooks_mutex_);
  hooks_.push_back(kept);
  return kept;
}

void Process::synchronize() { wait_for_accessors(fabric_, id_, arena_); }

void Process::drive() {
  if (doorbells_.pending()) doorbells_.ring_all();
  if (wire_ != nullptr) wire_->poll();
  // On a virtual clock only the service thread runs timers, so that their order is fixed.
  if (timers_.next() != kNever && !fabric_.config().virtual_clock) timers_.run_due();
}

}  // namespace sv::sim
