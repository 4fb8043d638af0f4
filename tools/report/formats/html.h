#pragma once

#include <string>

#include "tools/report/report.h"

namespace sv::tools {

// One page that needs no other file: the report as JSON, and a script that draws it.
std::string report_html(const Report& report);

}  // namespace sv::tools
