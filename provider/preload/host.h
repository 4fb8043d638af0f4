// The host of a cluster that this process is on.
#pragma once

#include <string_view>

namespace sv::preload {

// As it was when the program started. It holds the stand-ins, and is the fabric's folder if there
// are no hosts.
std::string_view host_folder();

bool is_on_host();
bool has_own_netdevs();  // the host has a network namespace of ours

}  // namespace sv::preload
