#pragma once

#include <span>

#include "sim/log/event_log.h"
#include "tools/report/collect/origin.h"
#include "tools/report/report.h"

namespace sv::tools {

inline constexpr std::string_view kEndingTitle = "The last events of the run";

// Adds a ladder around each of the report's findings and explanations, and one for the run's end.
void add_ladders(Report& report, const Origin& origin, std::span<const sim::LoggedEvent> events);

}  // namespace sv::tools
