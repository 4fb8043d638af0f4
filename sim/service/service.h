// The work of the one sleeping thread that each process has: timers, hooks and clearing up.
#pragma once

#include <bitset>

#include "sim/fabric/failure_watch.h"
#include "sim/faults/broadcasts.h"
#include "sim/net/orphans.h"
#include "sim/process/process.h"
#include "sim/wire/client.h"

namespace sv::sim {

class Service {
 public:
  Service(Fabric& fabric, ProcessId id)
      : fabric_(fabric), process_(fabric, id), broadcasts_(fabric, id), orphans_(process_) {
    if (fabric.has_wire()) wire_.emplace(process_);
  }

  Process& process() { return process_; }

  // Returns after stop(), from which moment its thread may destroy it.
  void run();
  void stop();

  // Held while it works, and not while it sleeps.
  std::mutex& working() { return working_; }

 private:
  void attend();
  void tidy();

  Fabric& fabric_;
  Process process_;
  BroadcastReader broadcasts_;
  net::Orphans orphans_;
  std::optional<wire::Client> wire_;
  FailureWatch failures_{fabric_};
  const uint32_t crashes_ = fabric_.host(fabric_.own_host_index()).crashes;
  Time next_due_ = kNever;
  std::mutex working_;
  std::atomic<bool> stopping_ = false;
};

}  // namespace sv::sim
