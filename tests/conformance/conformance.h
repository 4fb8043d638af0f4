// What every conformance test includes.
#pragma once

#include <doctest/doctest.h>

#include <cerrno>

#include "fixture/pair.h"
#include "fixture/waiting.h"

namespace sv::conformance {

using namespace fixture;

// Marks a test that takes seconds or much memory.
inline doctest::test_suite slow() { return {"slow"}; }

void report_skip(const char* missing);

}  // namespace sv::conformance

// Ends a test, and says so, when the device lacks what it is about.
#define NEEDS(condition, what)              \
  do {                                      \
    if (!(condition)) {                     \
      ::sv::conformance::report_skip(what); \
      return;                               \
    }                                       \
  } while (false)
