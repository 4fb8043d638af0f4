#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace sv::tools {

struct TestCase {
  enum class Outcome : uint8_t { skipped, passed, failed };

  std::string name;
  Outcome outcome = Outcome::skipped;
  std::string message;
  std::string details;
  double seconds = 0;
};

std::string junit_xml(const std::string& command, std::span<const TestCase> cases);

}  // namespace sv::tools
