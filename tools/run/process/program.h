#pragma once

#include <string>
#include <vector>

namespace sv::tools {

// The file that a shell would run for `name`; empty if there is none.
std::string find_program(const std::string& name);

// Why the program cannot be given a device, and what to do about it; empty if it can.
std::string why_unserved(const std::string& path);

// Why each program that was started on this fabric without the preload library has no device. Each
// is given once.
std::vector<std::string> take_unserved(const std::string& fabric_folder);

}  // namespace sv::tools
