// Builds messages without iostreams, whose start-up and locale the host would pay for.
#pragma once

#include <array>
#include <charconv>
#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>

namespace sv::sim {

struct Hex {
  uint64_t value;
};

inline void append(std::string& text, std::string_view part) { text += part; }

template <std::integral Number>
void append(std::string& text, Number number) {
  text += std::to_string(number);
}

inline void append(std::string& text, Hex number) {
  std::array<char, 16> digits{};
  text += "0x";
  text.append(digits.data(), std::to_chars(digits.begin(), digits.end(), number.value, 16).ptr);
}

template <class... Parts>
[[gnu::cold]] std::string concat(const Parts&... parts) {
  std::string text;
  (append(text, parts), ...);
  return text;
}

// "1 event", "2 events".
inline std::string counted(uint64_t count, std::string_view noun) {
  return concat(count, " ", noun, count == 1 ? "" : noun.ends_with('s') ? "es" : "s");
}

}  // namespace sv::sim
