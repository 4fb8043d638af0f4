// The keys by which a rule picks hosts, devices, ports, processes and QPs.
#pragma once

#include "sim/config/rule.h"
#include "tools/trace/fields/field.h"

namespace sv::tools {

Fields party_fields(sim::Party& party, const sim::FabricConfig& config);

// One side of a partition. Text or a list alone names hosts or devices.
Slot side_slot(sim::Party& party, const sim::FabricConfig& config);

}  // namespace sv::tools
