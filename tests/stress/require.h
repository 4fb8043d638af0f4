// Checks for forked processes and threads, which cannot use the test's assertions.
#pragma once

#include <sstream>
#include <stdexcept>

#include "effort.h"
#include "fixture/waiting.h"

namespace sv::stress {

template <class... Parts>
void require(bool holds, const Parts&... complaint) {
  if (holds) return;
  std::ostringstream text;
  (text << ... << complaint);
  throw std::runtime_error(text.str());
}

template <class Condition>
void await(const char* what, Condition condition) {
  for (const fixture::Stopwatch watch; !condition();) {
    require(watch.within(kHangMs), "waited in vain for ", what);
  }
}

}  // namespace sv::stress
