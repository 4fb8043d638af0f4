#pragma once

#include "support/expect.h"
#include "support/files.h"

namespace sv::test {

// `words` are a subject, its case, and perhaps "nearly".
inline Words subject(Words words, const Words& options = {}) {
  words[0] = build_path("tests/adapter/" + words[0]);
  return on_device(words, options);
}

// The options for a device with these members in its `behaviour`, or another of its objects.
inline Words with(const std::string& members, const std::string& object = "behaviour") {
  return {"--trace", R"({"version": 1, "devices": [{")" + object + R"(": {)" + members + "}}]}"};
}

inline Words taking(const std::string& freedom) { return with('"' + freedom + "\": true"); }

}  // namespace sv::test
