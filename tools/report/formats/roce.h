// The packets that a logged request or response stands for, as RoCEv2 frames over IPv4.
#pragma once

#include <string>

#include "sim/fabric/log_records.h"

namespace sv::tools {

// The log has only the start of a payload, so `bytes` may stop short, as with a snap length.
struct WireFrame {
  std::string bytes;
  uint32_t length;
};

// 0 for an event that is not a packet.
uint32_t frame_count(const sim::Event& event);
WireFrame frame_of(const sim::Event& event, uint32_t index);

}  // namespace sv::tools
