#include "sim/process/timers.h"

namespace sv::sim {

void Timers::at(Time deadline, std::function<void()> task) {
  std::unique_lock lock(mutex_);
  tasks_.emplace(deadline, std::move(task));
  publish_next();
  // A virtual clock is moved by someone who wakes the thread anyway.
  if (deadline >= sleeping_until_ || (fabric_.config().virtual_clock && deadline > fabric_.now())) {
    return;
  }
  sleeping_until_ = deadline;
  lock.unlock();
  fabric_.wake(owner_);
}

void Timers::run_due() {
  const Time now = fabric_.now();
  while (next() <= now) {
    std::unique_lock lock(mutex_);
    if (tasks_.empty() || tasks_.begin()->first > now) return;
    const auto task = tasks_.extract(tasks_.begin());
    publish_next();
    lock.unlock();
    task.mapped()();
  }
}

Time Timers::plan_sleep(Time latest) {
  const std::lock_guard lock(mutex_);
  publish_next();
  return sleeping_until_ = std::min(latest, next());
}

void Timers::publish_next() {
  next_ = tasks_.empty() ? kNever : tasks_.begin()->first;
  fabric_.process(owner_).next_deadline = next();
}

}  // namespace sv::sim
