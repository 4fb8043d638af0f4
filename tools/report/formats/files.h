#pragma once

#include <string>

#include "tools/report/report.h"

namespace sv::tools {

enum class ReportFormat : uint8_t { json, html };

// All of these throw Error.
ReportFormat format_of(const std::string& path);
void save_report(const Report& report, const std::string& path);
Report load_report(const std::string& path);
std::string load_file(const std::string& path);
void save_file(const std::string& path, std::string_view contents);

}  // namespace sv::tools
