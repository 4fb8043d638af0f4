// Hands a descriptor to another process, through a datagram socket in a folder that both see.
#pragma once

#include "sim/os/system.h"

namespace sv::sim::os {

Descriptor listen_for_descriptor(const Descriptor& folder, const std::string& name);
Descriptor receive_descriptor(int socket, std::chrono::nanoseconds wait);
void send_descriptor(const Descriptor& folder, const std::string& name, const Descriptor& passed);

// For one that is kept: programs count on getting the lowest free numbers themselves.
Descriptor move_out_of_the_way(Descriptor descriptor);

}  // namespace sv::sim::os
