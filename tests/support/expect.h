#pragma once

#include <doctest/doctest.h>

#include "support/process.h"

namespace sv::test {

// Runs the command, which must end with `status` and print `text` on either stream.
inline Result expect(const Words& command, int status, const std::string& text = "",
                     const Launch& launch = {}) {
  Result result = run(command, launch);
  INFO(result);
  INFO("expected to print: ", text);
  CHECK(result.status == status);
  CHECK(result.printed(text));
  return result;
}

inline Words shell(const std::string& script) { return {"sh", "-c", script}; }

}  // namespace sv::test
