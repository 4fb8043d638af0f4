#pragma once

#include <optional>
#include <string>

#include "tools/trace/fields/field.h"
#include "tools/trace/format/context.h"

namespace sv::tools {

// Which profile a device starts from.
struct ProfileChoice {
  std::optional<std::string> forced;  // by a flag
  std::string usual = "default";      // for a device that names none
  std::string folder;                 // where a trace's relative paths start
};

struct Profile {
  std::string description;
  sim::DeviceConfig device;
};

Profile load_profile(const std::string& path_or_name);

// The same for a name that a trace gives, with its errors placed there.
Profile load_profile(const json::Node& name, const std::string& folder);

// A path that a trace gives starts from the trace's folder.
std::string profile_beside(const std::string& name, const std::string& folder);

std::optional<sim::IpAddress> shared_address(const sim::DeviceConfig& one,
                                             const sim::DeviceConfig& other);

// The list of devices. Reading an empty object gives one device with nothing set.
Slot devices_slot(sim::FabricConfig& config, const ProfileChoice& choice);

}  // namespace sv::tools
