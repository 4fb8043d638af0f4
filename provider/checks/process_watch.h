// What the checks on a process's queues have in common.
#pragma once

#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "provider/checks/owned_memory.h"
#include "sim/log/notes.h"
#include "sim/process/process.h"

namespace sv::provider {

// Something that a WR needs until it is done.
struct Held {
  uint64_t id;

  static Held key(uint32_t lkey) { return {lkey}; }
  static Held address_handle(uint32_t handle) { return {uint64_t{1} << 32 | handle}; }
  bool is_key() const { return id >> 32 == 0; }
  bool operator==(const Held&) const = default;
};

struct Departure {
  Held thing;
  sim::Check check;
  sim::Related origin;

  // Reports that `user`, such as "a receive on QP 1", is outstanding.
  void report(sim::Process& process, uint32_t qp, std::string_view user,
              sim::Frame posted_at) const;
};

class QueueWatch;

class ProcessWatch {
 public:
  // Null without `--check`.
  static std::shared_ptr<ProcessWatch> of(const std::shared_ptr<sim::Process>& process);

  explicit ProcessWatch(std::shared_ptr<sim::Process> process);

  sim::Process& process() const { return *process_; }
  OwnedMemory& owned() { return owned_; }

  // Asks only the queues that have ever used the thing. Hold no queue's lock, here or for look().
  void check_unused(const Departure& departure);

  // The program has had a turn, in which it may have written to what it had just posted.
  void look() {
    if (is_look_wanted_.load(std::memory_order_relaxed)) look_now();
  }

  // Comparing buffers is rationed, so that it adds a bounded cost to each post.
  bool can_afford(uint64_t bytes);

 private:
  friend class QueueWatch;

  struct Users {
    std::unordered_set<uint64_t> queues;  // some may have gone
    size_t sweep_at = 64;
  };

  void look_now();

  const std::shared_ptr<sim::Process> process_;
  const std::shared_ptr<sim::Process::Hook> sleepers_;
  OwnedMemory owned_;
  std::atomic<int64_t> ration_;

  std::mutex visiting_;                               // before any queue's lock
  std::mutex mutex_;                                  // after them
  std::unordered_map<uint64_t, QueueWatch*> queues_;  // changed under both
  std::unordered_map<uint64_t, Users> users_;         // by Held::id
  std::vector<uint64_t> to_look_at_;
  std::vector<uint64_t> looking_at_;  // under `visiting_`
  uint64_t last_queue_ = 0;
  std::atomic<uint64_t> departures_ = 0;
  std::atomic<bool> is_look_wanted_ = false;
};

// The checks on one queue.
class QueueWatch {
 public:
  explicit QueueWatch(std::shared_ptr<ProcessWatch> watch);
  QueueWatch(const QueueWatch&) = delete;
  QueueWatch& operator=(const QueueWatch&) = delete;
  virtual ~QueueWatch() = default;

  ProcessWatch& process_watch() const { return *watch_; }
  // Once the queue is whole, and before it is taken apart. The two below are called only between.
  void enrol();
  void leave();

  virtual void check_not_using(const Departure& departure) = 0;
  // True to be asked again after the program's next turn.
  virtual bool look() = 0;

 protected:
  // One thread at a time.
  void note_use(Held thing) {
    const Use use{thing, watch_->departures_.load(std::memory_order_relaxed)};
    if (use != recent_[0] && use != recent_[1]) add_use(use);
  }
  void ask_for_look();

  const std::shared_ptr<ProcessWatch> watch_;
  sim::Process& process_;

 private:
  using Use = std::pair<Held, uint64_t>;  // and the departures so far, as keys come back

  void add_use(Use use);

  uint64_t id_;
  std::array<Use, 2> recent_{};
};

}  // namespace sv::provider
