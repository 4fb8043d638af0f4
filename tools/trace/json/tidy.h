#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace sv::tools::json {

inline constexpr size_t kMaxBytes = size_t{16} << 20;
inline constexpr size_t kMaxDepth = 64;
inline constexpr size_t kMaxTokens = 1000000;

struct TidyText {
  std::string text;            // strict JSON, with every byte at its old offset
  std::vector<size_t> starts;  // of each key and value, in order
};

// Blanks comments, trailing commas and odd spaces, and enforces the limits.
TidyText tidy(std::string_view text);

}  // namespace sv::tools::json
