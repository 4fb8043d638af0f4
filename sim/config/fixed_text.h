#pragma once

#include <algorithm>
#include <array>
#include <cstring>
#include <string_view>

namespace sv::sim {

// Text that can live in shared memory. What does not fit is cut.
template <size_t Capacity>
class FixedText {
 public:
  static constexpr size_t kCapacity = Capacity;

  constexpr FixedText() = default;
  constexpr FixedText(std::string_view text) {
    std::copy_n(text.begin(), std::min(text.size(), Capacity), characters_.begin());
  }

  std::string_view view() const {
    return {characters_.data(), strnlen(characters_.data(), Capacity)};
  }
  bool empty() const { return characters_[0] == '\0'; }
  bool operator==(const FixedText&) const = default;

 private:
  std::array<char, Capacity> characters_{};
};

}  // namespace sv::sim
