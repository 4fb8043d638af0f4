// The environment variables that put a process on a fabric.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace sv::tools {

inline constexpr const char* kHostFileVariable = "SHADOWVERBS_HOSTFILE";
inline constexpr const char* kLauncherVariable = "SHADOWVERBS_SSH";

struct Setting {
  std::string name;
  std::string value;  // empty: the variable is removed
};

// Each builds on what the variable holds now. Throws Error if our libraries are missing.
std::vector<Setting> settings_to_enter(const std::string& fabric_folder);
std::vector<Setting> settings_to_leave();

// Tells a run's own processes from those of others on its fabric.
Setting setting_for_run(uint32_t run);

}  // namespace sv::tools
