// How hard the tests push, and by which seed. soak.sh sets both.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <random>

namespace sv::stress {

// For what must happen, even on a machine that is very busy. Only a failing test waits this long.
inline constexpr int kHangMs = 60'000;

inline bool is_soak() { return std::getenv("STRESS_SOAK") != nullptr; }
inline uint64_t amount(uint64_t brief, uint64_t soak) { return is_soak() ? soak : brief; }

inline uint64_t seed() {
  const char* text = std::getenv("STRESS_SEED");
  return text != nullptr ? std::strtoull(text, nullptr, 0) : 1;
}

class Dice {
 public:
  explicit Dice(uint64_t stream) : engine_(seed() * 0x9e3779b97f4a7c15 + stream) {}

  uint64_t bits() { return engine_(); }
  uint32_t below(uint64_t limit) { return static_cast<uint32_t>(engine_() % limit); }
  bool one_in(uint32_t count) { return below(count) == 0; }

  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace sv::stress
