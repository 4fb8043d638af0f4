// Puts a fabric's device on a network interface.
#pragma once

#include <string>

#include "sim/config/config.h"
#include "tools/run/fabric_options.h"

namespace sv::tools {

// Why the fabric cannot have a wire; empty if it can.
std::string_view objection_to_wire(const sim::FabricConfig& config);

// As it is without --wire. With it, the device is of RoCE, with the interface's MTU and addresses.
// Throws Error.
sim::FabricConfig wired(sim::FabricConfig config, const FabricOptions& options);

// The same device on the wire that `model` has.
sim::FabricConfig wired_like(sim::FabricConfig config, const sim::FabricConfig& model);

// The fabric that a user's runs on that interface share, as they must share its port.
std::string fabric_name_for(const sim::WireConfig& wire);

}  // namespace sv::tools
