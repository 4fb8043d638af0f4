#include "tools/report/formats/html.h"

#include "page.h"
#include "sim/os/text.h"
#include "tools/report/formats/json.h"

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

}  // namespace sv::tools
