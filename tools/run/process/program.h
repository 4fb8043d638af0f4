#pragma once

#include <string>

namespace sv::tools {

// The file that a shell would run for `name`; empty if there is none.
std::string find_program(const std::string& name);

// Why the program cannot be given a device, and what to do about it; empty if it can.
std::string why_unserved(const std::string& path);

}  // namespace sv::tools
