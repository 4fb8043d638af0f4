#include "tools/report/formats/html.h"

#include "page.h"
#include "sim/os/text.h"
#include "tools/report/formats/json.h"
#include "tools/report/formats/markup.h"

namespace sv::tools {

std::string report_html(const Report& report) {
  // JSON has "<" only inside strings, where escaping it keeps a "</script>" from ending the data.
  std::string data;
  for (const char character : report_json(report)) {
    data += character == '<' ? "\\u003c" : std::string_view(&character, 1);
  }
  return sim::concat(page::kHead, "<style>\n", page::kStyle, "</style>\n",
                     "<script type=\"application/json\" id=\"data\">\n", data, "</script>\n",
                     "<script>\n", page::kScript, "</script>\n</html>\n");
}

std::string static_html(const std::string& title, const std::string& body) {
  return sim::concat("<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n<title>",
                     escaped(title), "</title>\n<style>\n", page::kStyle, "</style>\n<main>\n",
                     body, "</main>\n</html>\n");
}

}  // namespace sv::tools
