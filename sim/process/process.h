// What this process has on the fabric. sim/service makes it, and has the thread that serves it.
#pragma once

#include <functional>
#include <memory>
#include <mutex>

#include "sim/fabric/payload_buffers.h"
#include "sim/memory/arena.h"
#include "sim/memory/key_table.h"
#include "sim/process/doorbells.h"
#include "sim/process/numbers.h"
#include "sim/process/oversubscription.h"
#include "sim/process/peer_memory.h"
#include "sim/process/rule_set.h"
#include "sim/process/streams.h"
#include "sim/process/timers.h"
#include "sim/process/wire_access.h"

namespace sv::sim {

class Process {
 public:
  static constexpr Duration kTick = std::chrono::milliseconds(100);

  Process(Fabric& fabric, ProcessId id);

  // In a forked child, of the parent's: touch nothing that belongs to it, its locks included.
  bool is_inherited() const { return inherited_; }
  void mark_inherited() { inherited_ = true; }

  Fabric& fabric() const { return fabric_; }
  ProcessId id() const { return id_; }
  ProcessRecord& record() const { return fabric_.process(id_); }
  Arena& arena() { return arena_; }
  const Shared<PayloadBuffers>& payloads() const { return payloads_; }
  Timers& timers() { return timers_; }
  Doorbells& doorbells() { return doorbells_; }
  Numbers& numbers() { return numbers_; }
  KeyTable& keys() { return keys_; }
  PeerMemory& peers() { return peers_; }
  RuleSet& rules() { return rules_; }
  Streams& streams() { return streams_; }
  // Null unless the fabric has one.
  WireAccess* wire() const { return wire_; }
  void set_wire(WireAccess* wire) { wire_ = wire; }

  // The service thread calls `hook` each time Fabric::wake() names this process, and at least
  // every kTick of real time, for as long as the result is kept. A call that has begun may outlast
  // the result, so a hook holds its object by a weak pointer. Whoever writes to a peer's mailbox
  // wakes it; a peer's death is seen by the next tick.
  using Hook = std::function<void()>;
  [[nodiscard]] std::shared_ptr<Hook> add_hook(Hook hook);
  void run_hooks();

  // Waits until each PeerAccess to this process that has begun is over, or can do no more harm.
  // Never call it during one.
  void synchronize();

  // For a thread that polls or is about to wait: does what has been put off or has come due.
  bool has_work() const {
    return doorbells_.pending() || timers_.next() != kNever || wire_ != nullptr;
  }
  void drive();

  // How many empty polls a thread may spin for before it gives way; 0 while nobody else wants its
  // processor.
  uint32_t spin_limit() const { return oversubscription_.spin_limit(); }
  bool is_oversubscribed() const { return oversubscription_.is_oversubscribed(); }
  void measure_load() { oversubscription_.measure(fabric_); }

 private:
  Fabric& fabric_;
  const ProcessId id_;
  const SharedFolder::Hold hold_{fabric_.shared_folder()};
  bool inherited_ = false;
  WireAccess* wire_ = nullptr;
  Oversubscription oversubscription_;
  Arena arena_;
  const Shared<PayloadBuffers> payloads_{arena_};
  Timers timers_;
  Doorbells doorbells_;
  Numbers numbers_;
  KeyTable keys_;
  PeerMemory peers_;
  RuleSet rules_;
  Streams streams_;

  std::mutex hooks_mutex_;
  std::vector<std::weak_ptr<Hook>> hooks_;
};

}  // namespace sv::sim
