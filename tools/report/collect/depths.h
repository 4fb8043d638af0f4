#pragma once

#include <span>

#include "sim/log/event_log.h"
#include "tools/report/collect/origin.h"
#include "tools/report/report.h"

namespace sv::tools {

// Adds the depths over time of the queues that the ladders show, then of the busiest.
void add_depths(Report& report, const Origin& origin, std::span<const sim::LoggedEvent> events);

}  // namespace sv::tools
