// A process's connection manager: what the kernel would hold of its ids.
//
// It runs on the thread that makes a call, and on the process's service thread in between.
#pragma once

#include <mutex>

#include "sim/cm/addressing.h"
#include "sim/cm/connections.h"
#include "sim/cm/multicast.h"
#include "sim/cm/own_streams.h"
#include "sim/cm/remote_hosts.h"
#include "sim/fabric/failure_watch.h"
#include "sim/faults/broadcasts.h"

namespace sv::sim::cm {

class Manager {
 public:
  // Made on first use and kept for good, since peers may write to ids that have gone. A forked
  // child gets one of its own.
  static Manager& current();

  // Everything below process() needs one. What the calls have set going is done when it ends.
  class Turn {
   public:
    explicit Turn(Manager& manager) : manager_(manager), lock_(manager.mutex_) {}
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn() { manager_.settle(); }

   private:
    Manager& manager_;
    std::lock_guard<std::mutex> lock_;
  };

  Process& process() const { return *process_; }

  Registry& ids() { return ids_; }
  Addressing& addressing() { return addressing_; }
  Connections& connections() { return connections_; }
  Multicast& multicast() { return multicast_; }

  void listen(Id& id, uint32_t backlog);
  void destroy(Id& id);
  void close(Channel& channel);

 private:
  explicit Manager(std::shared_ptr<Process> process);

  void settle() noexcept;
  bool work();
  void close_broken_streams();
  void set_timer();
  bool obey(const Rule& rule, uint32_t device);
  void notice_failed_devices();
  void remove_device_of(Id& id, std::string_view reason);

  const std::shared_ptr<Process> process_;
  std::mutex mutex_;
  Registry ids_;
  PortTable ports_;
  Transit transit_;
  RemoteHosts hosts_;
  OwnStreams streams_;
  Addressing addressing_;
  Connections connections_;
  Multicast multicast_;
  std::set<Time> timers_;  // set and not yet run; they cannot be cancelled
  FailureWatch failures_{process_->fabric()};
  BroadcastReader broadcasts_;
  std::shared_ptr<Process::Hook> hook_;
};

}  // namespace sv::sim::cm
