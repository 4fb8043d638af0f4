// Plain words for the device's own states.
#pragma once

#include <string_view>

#include "sim/fabric/contexts.h"

namespace sv::sim {

// Completes "no answer came because ...".
std::string_view describe(DropReason reason);

// Completes "the send queue is waiting for ...".
std::string_view describe(Waiting waiting);

}  // namespace sv::sim
