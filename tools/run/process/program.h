#pragma once

#include <string>
#include <vector>

#include "tools/cli/error.h"
#include "tools/run/fabrics/environment.h"

namespace sv::tools {

// The file that a shell would run for `name`; empty if there is none.
std::string find_program(const std::string& name);

// Runs it in place of this process. Returns the errno of its failure.
int become(std::vector<std::string> words, const std::vector<Setting>& environment);
Error failure_to_run(const std::string& name, int error);

// Why the program cannot be given a device, and what to do about it; empty if it can.
std::string why_unserved(const std::string& path);

// Why each program that was started on this fabric without the preload library has no device. Each
// is given once.
std::vector<std::string> take_unserved(const std::string& fabric_folder);

}  // namespace sv::tools
