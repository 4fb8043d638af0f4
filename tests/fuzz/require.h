#pragma once

#include <cstdio>
#include <cstdlib>

// libFuzzer keeps the input of a run that aborts.
inline void require(bool holds, const char* rule) {
  if (holds) return;
  std::fprintf(stderr, "broken: %s\n", rule);
  std::abort();
}
