// Processes that outlive their run, as a daemon does, and may open the device at any time.
#pragma once

#include <sys/types.h>

#include <span>
#include <string>

namespace sv::tools {

void note_survivors(const std::string& fabric_folder, std::span<const pid_t> survivors);

// Whether any that was noted lives on, in itself or in a process that it started.
bool has_survivors(const std::string& fabric_folder);

}  // namespace sv::tools
