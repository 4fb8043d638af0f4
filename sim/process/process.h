// This process's place on the fabric, and the one sleeping thread that serves it.
#pragma once

#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <thread>

#include "sim/faults/orders.h"
#include "sim/faults/rule_set.h"
#include "sim/memory/key_table.h"
#include "sim/memory/peer_memory.h"
#include "sim/process/arena.h"
#include "sim/process/crowding.h"
#include "sim/process/doorbells.h"
#include "sim/process/numbers.h"
#include "sim/process/timers.h"

namespace sv::sim {

// The fabric that the environment names, mapped once and for good. Throws sim::Error.
Fabric& own_fabric();

class Process {
 public:
  static constexpr Duration kTick = std::chrono::milliseconds(100);

  // Joins the fabric unless already on it; the process leaves when the last pointer goes. After a
  // fork the child gets one of its own. Throws sim::Error.
  static std::shared_ptr<Process> current();

  // In a forked child, of the parent's: touch nothing that belongs to it, its locks included.
  bool is_inherited() const { return inherited_; }

  Fabric& fabric() const { return fabric_; }
  ProcessId id() const { return id_; }
  ProcessRecord& record() const { return fabric_.process(id_); }
  Arena& arena() { return arena_; }
  Timers& timers() { return timers_; }
  Doorbells& doorbells() { return doorbells_; }
  Numbers& numbers() { return numbers_; }
  KeyTable& keys() { return keys_; }
  PeerMemory& peers() { return peers_; }
  RuleSet& rules() { return rules_; }

  // The service thread calls `hook` each time Fabric::wake() names this process, and at least
  // every kTick of real time, for as long as the result is kept. A call that has begun may outlast
  // the result, so a hook holds its object by a weak pointer. Whoever writes to a peer's mailbox
  // wakes it; a peer's death is seen by the next tick.
  using Hook = std::function<void()>;
  [[nodiscard]] std::shared_ptr<Hook> add_hook(Hook hook);

  // Waits until each Visit to this process that has begun is over, or can do no more harm.
  // Never call it while visiting.
  void quiesce();

  // For a thread that polls or is about to wait: does what has been put off or has come due.
  bool has_work() const { return doorbells_.pending() || timers_.next() != kNever; }
  void drive();

  // How many empty polls a thread may spin for before it gives way; 0 while nobody else wants its
  // processor.
  uint32_t spin_limit() const { return crowding_.spin_limit(); }
  bool is_crowded() const { return crowding_.is_crowded(); }

 private:
  Process(Fabric& fabric, ProcessId id);
  static std::shared_ptr<Process> start();
  static void live(std::promise<Process*> started);
  static void end(Process* process);
  static void before_fork();
  static void after_fork();
  void serve();
  void attend();
  void tidy();

  Fabric& fabric_;
  const ProcessId id_;
  bool inherited_ = false;
  Crowding crowding_;
  Arena arena_;
  Timers timers_;
  Doorbells doorbells_;
  Numbers numbers_;
  KeyTable keys_;
  PeerMemory peers_;
  RuleSet rules_;

  std::mutex hooks_mutex_;
  std::vector<std::weak_ptr<Hook>> hooks_;

  // The service thread's own.
  OrderReader orders_;
  std::bitset<kMaxDevices> failed_devices_;
  Time rules_due_ = kNever;

  std::mutex serving_;  // held by the service thread while it works
  std::thread thread_;
  std::atomic<bool> stopping_ = false;
};

}  // namespace sv::sim
