#pragma once

#include <span>
#include <string>

#include "sim/log/event_log.h"
#include "tools/report/collect/origin.h"

namespace sv::tools {

// The Trace Event Format, which Perfetto opens: a track for each QP, a span for each WR from its
// post to its poll, and a counter for each queue's depth.
std::string timeline_json(const Origin& origin, std::span<const sim::LoggedEvent> events,
                          const Report& report);

}  // namespace sv::tools
