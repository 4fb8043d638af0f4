#include "provider/checks/process_watch.h"

#include "provider/checks/finding.h"
#include "provider/checks/sleepers.h"
#include "provider/checks/snapshot.h"
#include "provider/verbs/core/object.h"
#include "sim/os/text.h"

namespace sv::provider {
namespace {

// In bytes compared.
constexpr int64_t kFirstRation = 8 << 20;
constexpr int64_t kRationPerPost = 16;
constexpr int64_t kOverhead = 2048;

}  // namespace

void Departure::report(sim::Process& process, uint32_t qp, std::string_view user,
                       sim::Frame posted_at) const {
  report_here(process, check, qp,
              sim::concat(thing.is_key() ? sim::concat("the region with lkey ", sim::Hex{thing.id},
                                                       " is deregistered")
                                         : "an address handle is destroyed",
                          " while ", user, " that uses it is outstanding"),
              {origin, {{"WR posted"}, posted_at}});
}

std::shared_ptr<ProcessWatch> ProcessWatch::of(const std::shared_ptr<sim::Process>& process) {
  if (!process->fabric().records(sim::Recording::checks)) return nullptr;
  static auto* const latest = new std::weak_ptr<ProcessWatch>;
  std::shared_ptr<ProcessWatch> found;  // let go after the lock
  const std::lock_guard lock(table_mutex());
  found = latest->lock();
  if (found && found->process_ == process) return found;
  auto made = std::make_shared<ProcessWatch>(process);
  *latest = made;
  return made;
}

ProcessWatch::ProcessWatch(std::shared_ptr<sim::Process> process)
    : process_(std::move(process)), sleepers_(watch_sleepers(*process_)), ration_(kFirstRation) {}

void ProcessWatch::check_unused(const Departure& departure) {
  const std::lock_guard visiting(visiting_);
  std::unique_lock lock(mutex_);
  const auto users = users_.extract(departure.thing.id);
  if (!users) return;
  ++departures_;
  lock.unlock();
  for (const uint64_t id : users.mapped().queues) {
    if (const auto queue = queues_.find(id); queue != queues_.end())
      queue->second->check_not_using(departure);
  }
}

void ProcessWatch::look_now() {
  const std::unique_lock visiting(visiting_, std::try_to_lock);
  if (!visiting) return;
  std::unique_lock lock(mutex_);
  looking_at_.swap(to_look_at_);
  lock.unlock();
  std::erase_if(looking_at_, [&](uint64_t id) {
    const auto queue = queues_.find(id);
    return queue == queues_.end() || !queue->second->look();
  });
  lock.lock();
  to_look_at_.insert(to_look_at_.end(), looking_at_.begin(), looking_at_.end());
  looking_at_.clear();
  is_look_wanted_ = !to_look_at_.empty();
}

// Threads may lose each other's updates, which does no harm.
bool ProcessWatch::can_afford(uint64_t bytes) {
  const int64_t cost =
      kOverhead + static_cast<int64_t>(std::min<uint64_t>(bytes, Snapshot::kMostRead));
  const int64_t left = ration_.load(std::memory_order_relaxed) + kRationPerPost;
  ration_.store(left >= cost ? left - cost : left, std::memory_order_relaxed);
  return left >= cost;
}

QueueWatch::QueueWatch(std::shared_ptr<ProcessWatch> watch)
    : watch_(std::move(watch)), process_(watch_->process()) {
  const std::lock_guard lock(watch_->mutex_);
  id_ = ++watch_->last_queue_;
}

void QueueWatch::enrol() {
  const std::scoped_lock locks(watch_->visiting_, watch_->mutex_);
  watch_->queues_.emplace(id_, this);
}

void QueueWatch::leave() {
  const std::scoped_lock locks(watch_->visiting_, watch_->mutex_);
  watch_->queues_.erase(id_);
}

void QueueWatch::add_use(Use use) {
  recent_ = {use, recent_[0]};
  const std::lock_guard lock(watch_->mutex_);
  auto& [queues, sweep_at] = watch_->users_[use.first.id];
  queues.insert(id_);
  if (queues.size() < sweep_at) return;
  std::erase_if(queues, [&](uint64_t id) { return !watch_->queues_.contains(id); });
  sweep_at = std::max(sweep_at, 2 * queues.size());
}

void QueueWatch::ask_for_look() {
  const std::lock_guard lock(watch_->mutex_);
  watch_->to_look_at_.push_back(id_);
  watch_->is_look_wanted_ = true;
}

}  // namespace sv::provider
