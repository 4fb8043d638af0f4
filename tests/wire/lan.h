#pragma once

#include <doctest/doctest.h>

#include <cstdlib>

#include "skip.h"
#include "support/files.h"
#include "support/process.h"

namespace sv::test {

// Runs a script under lan.sh, with the command, wire_probe and stranger.py at hand. It must succeed
// and print each of `texts`.
inline Result on_lan(const std::string& script, const Words& texts = {}, int hosts = 2,
                     Words environment = {},
                     std::chrono::minutes timeout = std::chrono::minutes(4)) {
  environment.push_back("PATH=" + build_path("bin") + ":" + build_path("tests/wire") + ":" +
                        build_path("tests/stacks") + ":" + std::getenv("PATH"));
  environment.push_back("STRANGER=" + source_path("tests/wire/stranger.py"));
  const TempFolder folder;
  Result result = run({source_path("tests/wire/lan.sh"), std::to_string(hosts), script},
                      {.timeout = timeout, .environment = environment, .folder = folder.path()});
  constexpr int kSkipped = 77;
  if (result.status == kSkipped) {
    report_skip("network namespaces with veth");
    return result;
  }
  INFO(result);
  CHECK(result.status == 0);
  for (const std::string& text : texts) CHECK_MESSAGE(result.printed(text), text);
  return result;
}

}  // namespace sv::test
