// Test cases that each need a fabric of their own.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "fixture/pair.h"
#include "fixture/waiting.h"
#include "support/expect.h"

namespace sv::test {

// Runs the case again under `run -v` with these options, which must pass and print each of `texts`.
// True only in that second run, where the rest of the case is to follow.
inline bool is_inside(const char* name, Words options, const Words& texts = {}) {
  if (std::getenv("NETWORK_TEST_INSIDE") != nullptr) return true;
  std::string filter = name;
  std::ranges::replace(filter, ',', '?');
  options.emplace_back("-v");
  const Result result =
      expect(on_device({std::filesystem::read_symlink("/proc/self/exe"), "--test-case=" + filter},
                       options),
             0, " 1 passed", {.environment = {"NETWORK_TEST_INSIDE=1"}});
  INFO(result);
  for (const std::string& text : texts) CHECK_MESSAGE(result.printed(text), text);
  return false;
}

inline Words with_freedom(const std::string& key) {
  return {"--trace", R"({"version": 1, "devices": [{"behaviour": {")" + key + R"(": true}}]})"};
}

inline Words with_fault(const std::string& rule) {
  return {"--trace", R"({"version": 1, "faults": [)" + rule + "]}"};
}

}  // namespace sv::test

// CASE_INSIDE(name, options, texts...) { body }
#define CASE_INSIDE(name, ...) CASE_INSIDE_AS(DOCTEST_ANONYMOUS(inside_), name, __VA_ARGS__)
#define CASE_INSIDE_AS(body, name, ...)                   \
  void body();                                            \
  TEST_CASE(name) {                                       \
    if (::sv::test::is_inside(name, __VA_ARGS__)) body(); \
  }                                                       \
  void body()
