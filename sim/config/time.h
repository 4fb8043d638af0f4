#pragma once

#include <algorithm>
#include <chrono>

namespace sv::sim {

using Duration = std::chrono::nanoseconds;

// On the fabric's clock.
using Time = std::chrono::nanoseconds;
inline constexpr Time kNever = Time::max();

// A protocol timeout under a trace's time_scale.
constexpr Duration scaled(Duration timeout, double time_scale) {
  return std::max(Duration(1), std::chrono::round<Duration>(timeout * time_scale));
}

}  // namespace sv::sim
