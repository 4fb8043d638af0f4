// Hashes that are the same in every process and every run. Chance is made from them too.
#pragma once

#include <cstdint>
#include <string_view>

namespace sv::sim {

// The SplitMix64 finaliser.
constexpr uint64_t scramble(uint64_t value) {
  value += 0x9e3779b97f4a7c15;
  value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
  value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
  return value ^ (value >> 31);
}

template <class... Values>
constexpr uint64_t mix(Values... values) {
  uint64_t hash = 0;
  ((hash = scramble(hash ^ static_cast<uint64_t>(values))), ...);
  return hash;
}

constexpr uint64_t hash_text(std::string_view text) {
  uint64_t hash = 0;
  for (const char character : text) hash = scramble(hash ^ static_cast<uint8_t>(character));
  return hash;
}

// In [0, 1).
constexpr double fraction(uint64_t hash) { return static_cast<double>(hash >> 11) * 0x1p-53; }

}  // namespace sv::sim
