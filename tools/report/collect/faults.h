// The part of a report that concerns rules: which fired, where, and where others could.
#pragma once

#include <span>

#include "sim/log/event_log.h"
#include "tools/report/collect/symbols.h"
#include "tools/report/report.h"

namespace sv::tools {

void add_rules(Report& report, const sim::Fabric& fabric);

// Sorted by process, QP, rule and match, so that the list does not depend on timing.
void add_decisions(Report& report, std::span<const sim::LoggedEvent> events);

void add_sites(Report& report, const sim::Fabric& fabric, Symbols& symbols);

}  // namespace sv::tools
