// Joining a group tells the program its address; attaching a QP to it is a verb.
#pragma once

#include <map>

#include "sim/cm/registry.h"
#include "sim/process/process.h"

namespace sv::sim::cm {

class Multicast {
 public:
  Multicast(Process& process, Registry& ids) : process_(process), ids_(ids) {}

  // Gives the membership's handle.
  uint32_t join(Id& id, const Endpoint& group, uint64_t uid);
  // Gives the number of its events that the program has read.
  uint32_t leave(const Channel& channel, uint32_t handle);
  void leave_all(Id& id);

  void report_due(Time now);
  Time next_deadline() const { return pending_.empty() ? kNever : pending_.begin()->first; }

 private:
  struct Outcome {
    IdEvent event;
    std::string reason;  // of a failure
  };

  hw::Path path_to(const Id& id, const Endpoint& group) const;

  Process& process_;
  Registry& ids_;
  uint32_t joins_ = 0;
  std::map<uint32_t, Id*> members_;  // by the membership's handle
  std::multimap<Time, Outcome> pending_;
};

}  // namespace sv::sim::cm
