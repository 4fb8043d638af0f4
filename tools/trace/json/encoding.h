#pragma once

#include <string>
#include <string_view>

#include "tools/trace/json/node.h"

namespace sv::tools::json {

// Drops a byte order mark, and converts UTF-16 and UTF-32, which need none to be recognised.
std::string to_utf8(std::string_view bytes);

// Turns offsets into lines and columns. They must be asked for in rising order.
class Locator {
 public:
  explicit Locator(std::string_view text) : text_(text) {}
  Position at(size_t offset);

 private:
  std::string_view text_;
  size_t offset_ = 0;
  Position position_;
};

}  // namespace sv::tools::json
