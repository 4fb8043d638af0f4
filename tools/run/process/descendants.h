#pragma once

#include <sys/types.h>

#include <vector>

namespace sv::tools {

// The live processes below `ancestor`. Those in `spared` are left out, with all below them. Empty
// if /proc is missing or is another PID namespace's.
std::vector<pid_t> descendants_of(pid_t ancestor, const std::vector<pid_t>& spared = {});

}  // namespace sv::tools
