#pragma once

#include <doctest/doctest.h>

#include <algorithm>

#include "support/files.h"
#include "support/process.h"

namespace sv::test {

inline Words example(const std::string& name) { return {build_path("examples/" + name)}; }

inline Words traffic(Words arguments) {
  arguments.insert(arguments.begin(), build_path("tests/report/report_traffic"));
  return arguments;
}

// On a busy machine a second may be up before the program has got as far as its stall.
inline Result run_until_stalled(Words options) {
  options.insert(options.end(), {"--timeout", "1"});
  const Result first = run(on_device(traffic({"stall"}), options));
  options.back() = "20";
  return first.printed("the peer to post a receive") ? first
                                                     : run(on_device(traffic({"stall"}), options));
}

inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

inline size_t occurrences(std::string_view text, std::string_view part) {
  size_t count = 0;
  for (size_t at = 0; (at = text.find(part, at)) != std::string_view::npos; ++at) ++count;
  return count;
}

}  // namespace sv::test
