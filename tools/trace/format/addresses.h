// The values that describe a network: addresses, rates and what a link is like.
#pragma once

#include "sim/config/rule.h"
#include "tools/trace/fields/slots.h"

namespace sv::tools {

// "10.0.0.1", or with a prefix length.
sim::InterfaceAddress read_address(const json::Node& node);
Slot address_slot(sim::InterfaceAddress& address);
Slot address_slot(std::optional<sim::InterfaceAddress>& address);

// `speed`, `width` and `rate`.
Fields link_fields(slot::Integer speed, slot::Integer width, slot::Integer rate);

}  // namespace sv::tools
