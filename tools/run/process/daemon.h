// A process that serves a fabric. It is nobody's child, since it may outlast this run and is none
// of the command's processes.
#pragma once

#include <functional>

namespace sv::tools {

// Runs `serve` there, and returns when that calls `ready`. What it throws before is thrown here, as
// an Error.
void start_daemon(const char* name,
                  const std::function<void(const std::function<void()>& ready)>& serve);

}  // namespace sv::tools
