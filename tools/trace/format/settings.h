#pragma once

#include "sim/config/config.h"
#include "tools/trace/fields/field.h"

namespace sv::tools {

// What a profile sets, and a trace's device can set again.
Fields settings_fields(sim::DeviceConfig& device);
// Rejects settings that do not go together.
void check_settings(const json::Node& node, const sim::DeviceConfig& device);

}  // namespace sv::tools
