// The hosts of a trace.
#pragma once

#include "tools/trace/format/devices.h"
#include "tools/trace/trace.h"

namespace sv::tools {

// Reads `devices`, `nics` and `hosts`, which depend on one another and on the flags.
void read_cluster(const json::Node& root, sim::FabricConfig& config, const ProfileChoice& choice,
                  const TraceOverrides& overrides);

// The same three for writing and for the schema, with `rails` and `network`.
Fields cluster_fields(sim::FabricConfig& config, const ProfileChoice& choice);

}  // namespace sv::tools
