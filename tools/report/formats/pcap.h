#pragma once

#include <span>
#include <string>

#include "sim/log/event_log.h"
#include "tools/report/collect/origin.h"

namespace sv::tools {

inline constexpr uint64_t kMostCapturedBytes = 256 << 20;

struct Capture {
  std::string file;
  uint64_t left_out = 0;  // the packets past kMostCapturedBytes
};

Capture capture_of(const Origin& origin, std::span<const sim::LoggedEvent> events);

}  // namespace sv::tools
