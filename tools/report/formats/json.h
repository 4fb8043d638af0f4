// The stored form of a report. A release reads every earlier version.
#pragma once

#include <string>

#include "tools/report/report.h"

namespace sv::tools {

std::string report_json(const Report& report);

// Throws Error, naming `source` and the place in it.
Report parse_report(std::string_view text, const std::string& source);

}  // namespace sv::tools
