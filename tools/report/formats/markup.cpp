#include "tools/report/formats/markup.h"

#include "sim/os/text.h"
#include "tools/trace/json/node.h"

namespace sv::tools {

std::string escaped(const std::string& raw) {
  const std::string text = json::valid_utf8(raw);
  std::string safe;
  for (std::string_view rest = text; !rest.empty(); rest.remove_prefix(1)) {
    const auto byte = static_cast<unsigned char>(rest.front());
    // XML has no way to write these two, or most control characters.
    if (rest.starts_with("\uFFFE") || rest.starts_with("\uFFFF")) {
      safe += '?';
      rest.remove_prefix(2);
    } else if (byte < ' ' && byte != '\n' && byte != '\t') {
      safe += '?';
    } else if (byte == '<' || byte == '>' || byte == '&' || byte == '"') {
      safe += sim::concat("&#", unsigned{byte}, ";");
    } else {
      safe += rest.front();
    }
  }
  return safe;
}

}  // namespace sv::tools
