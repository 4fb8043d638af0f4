// Making a fabric that has hosts, and starting programs on them.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "sim/fabric/fabric.h"
#include "tools/run/fabrics/environment.h"

namespace sv::tools {

// The name under which the command stands in for ssh.
inline constexpr std::string_view kLauncherName = "ssh";

// In a folder that is there and empty. These throw Error.
std::unique_ptr<sim::Fabric> create_cluster(const std::string& folder,
                                            const sim::FabricConfig& config);
uint32_t host_named(const sim::Fabric& fabric, const std::string& name);

// Makes its name resolve, and lists it in the host file.
void publish_host(const sim::Fabric& fabric, uint32_t host);

// Its first; 127.0.0.1 if it has none.
std::string address_of_host(const sim::Fabric& fabric, uint32_t host);

// Those to add to settings_to_enter(). It makes the host's sysfs too.
std::vector<Setting> prepare_host(sim::Fabric& fabric, uint32_t host);

// The words that run `command` there. Without hosts, they are `command`.
std::vector<std::string> on_host(const sim::Fabric& fabric, uint32_t host,
                                 std::vector<std::string> command);

}  // namespace sv::tools
