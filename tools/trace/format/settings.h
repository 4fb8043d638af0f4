#pragma once

#include "sim/config/config.h"
#include "tools/trace/fields/field.h"

namespace sv::tools {

// What a profile sets, and a trace's device can set again.
Fields settings_fields(sim::DeviceConfig& device);

}  // namespace sv::tools
