#pragma once

#include <chrono>

namespace sv::bench {

// The mean time of one call, after a tenth as many to warm up.
template <class Work>
double nanoseconds_each(long calls, Work work) {
  for (long call = 0; call < calls / 10; ++call) work();
  const auto start = std::chrono::steady_clock::now();
  for (long call = 0; call < calls; ++call) work();
  const std::chrono::duration<double, std::nano> elapsed = std::chrono::steady_clock::now() - start;
  return elapsed.count() / static_cast<double>(calls);
}

}  // namespace sv::bench
