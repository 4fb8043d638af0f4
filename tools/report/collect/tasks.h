// What /proc says of each thread of a process.
#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace sv::tools {

struct Task {
  static constexpr long kNoCall = -1;  // it is running, or we may not see

  pid_t process = 0;
  pid_t id = 0;
  std::string name;
  char state = 0;
  uint64_t sleeps = 0;   // how often it has gone to sleep
  uint64_t signals = 0;  // a bit, from bit 0, for each that it handles or blocks
  long call = kNoCall;   // the system call that it sleeps in
  std::array<uint64_t, 6> arguments{};

  bool is_the_devices() const { return id != process && name == "shadowverbs"; }
  bool waits_for_child() const;
  bool operator==(const Task&) const = default;
};

// Those that have not ended.
std::vector<Task> tasks_of(pid_t process);

}  // namespace sv::tools
