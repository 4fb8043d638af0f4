// The environment variables that put a process on a fabric.
#pragma once

#include <string>
#include <vector>

namespace sv::tools {

struct Setting {
  std::string name;
  std::string value;  // empty: the variable is removed
};

// Each builds on what the variable holds now. Throws Error if our libraries are missing.
std::vector<Setting> settings_to_enter(const std::string& fabric_folder);
std::vector<Setting> settings_to_leave();

}  // namespace sv::tools
