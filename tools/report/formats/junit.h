// JUnit XML, as CI systems read it.
#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace sv::tools {

struct TestCase {
  enum class Outcome : uint8_t { skipped, passed, failed, error };

  std::string name;
  Outcome outcome = Outcome::skipped;
  std::string message;
  std::string details;
  double seconds = 0;
  std::string file;  // may be empty
};

std::string junit_xml(const std::string& suite, const std::string& class_name,
                      std::span<const TestCase> cases);

}  // namespace sv::tools
