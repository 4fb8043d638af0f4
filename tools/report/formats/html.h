#pragma once

#include <string>

#include "tools/report/report.h"

namespace sv::tools {

// One page that needs no other file: the report as JSON, and a script that draws it.
std::string report_html(const Report& report);

// A page in the same style, with no script. `body` is markup, and `title` is text.
std::string static_html(const std::string& title, const std::string& body);

}  // namespace sv::tools
