#pragma once

#include <span>
#include <string>

#include "sim/log/event_log.h"
#include "tools/report/collect/origin.h"

namespace sv::tools {

struct Capture {
  std::string file;
  uint64_t left_out = 0;  // the packets past sim::wire::kMostCapturedBytes
};

// What crossed a wire is there as it was. The rest is drawn from the events.
Capture capture_of(const Origin& origin, std::span<const sim::LoggedEvent> events);

}  // namespace sv::tools
