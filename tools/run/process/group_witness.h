#pragma once

#include <sys/types.h>

#include "sim/os/system.h"

namespace sv::tools {

// A signal does not say whether it was sent to us or to our whole process group, where the command
// has had it too. So a child that nobody knows of stays in the group, and is asked.
class GroupWitness {
 public:
  // The signals must be blocked already.
  GroupWitness();
  GroupWitness(const GroupWitness&) = delete;
  GroupWitness& operator=(const GroupWitness&) = delete;
  ~GroupWitness();

  pid_t pid() const { return pid_; }
  bool has_had(int signal) const;

 private:
  pid_t pid_ = -1;
  sim::os::Descriptor socket_;
};

}  // namespace sv::tools
