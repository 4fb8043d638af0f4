#include "tools/report/formats/files.h"

#include <filesystem>
#include <fstream>
#include <sstream>

#include "tools/cli/error.h"
#include "tools/report/formats/html.h"
#include "tools/report/formats/json.h"
#include "tools/trace/json/node.h"

namespace sv::tools {

ReportFormat format_of(const std::string& path) {
  std::string extension = std::filesystem::path(path).extension();
  for (char& letter : extension) letter = static_cast<char>(std::tolower(letter));
  if (extension == ".json") return ReportFormat::json;
  if (extension == ".html" || extension == ".htm") return ReportFormat::html;
  throw Error("cannot tell the format of the report " + json::in_quotes(path) +
              ": end its name with .json or .html");
}

void save_report(const Report& report, const std::string& path) {
  save_file(path,
            format_of(path) == ReportFormat::json ? report_json(report) : report_html(report));
}

Report load_report(const std::string& path) { return parse_report(load_file(path), path); }

std::string load_file(const std::string& path) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored))
    throw system_error("cannot read " + path, EISDIR);
  const std::ifstream file(path, std::ios::binary);
  if (!file) throw system_error("cannot read " + path);
  std::ostringstream text;
  text << file.rdbuf();
  return text.str();
}

void save_file(const std::string& path, std::string_view contents) {
  std::ofstream file(path, std::ios::binary);
  file << contents;
  file.close();
  if (!file) throw system_error("cannot write " + path);
}

}  // namespace sv::tools
