#pragma once

#include <sys/types.h>

#include <cstdint>
#include <vector>

namespace sv::tools {

struct ProcessEntry {
  pid_t pid;
  pid_t parent;
  uint64_t start;  // in ticks since the machine's
};

// Empty if /proc is missing or is another PID namespace's.
std::vector<ProcessEntry> live_processes();

// The live processes below `ancestor`. Those in `spared` are left out, with all below them.
std::vector<pid_t> descendants_of(pid_t ancestor, const std::vector<pid_t>& spared = {});

}  // namespace sv::tools
