#include "tools/explore/junit.h"

#include <algorithm>
#include <array>
#include <bit>

#include "sim/os/text.h"

namespace sv::tools {
namespace {

using sim::concat;

// The length of the UTF-8 character at the front of `text`; 0 if XML may not hold it.
size_t character_length(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text.front());
  if (lead < 0x80) return lead >= ' ' || lead == '\n' || lead == '\t' ? 1 : 0;
  const size_t length = std::countl_one(lead);
  if (length < 2 || length > 4 || length > text.size()) return 0;
  uint32_t code = lead & (0x7fU >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if ((byte & 0xc0) != 0x80) return 0;
    code = code << 6 | (byte & 0x3f);
  }
  constexpr std::array<uint32_t, 5> kLeastCode{0, 0, 0x80, 0x800, 0x10000};
  const bool is_reserved = (code >= 0xd800 && code <= 0xdfff) || code == 0xfffe || code == 0xffff;
  return code < kLeastCode[length] || code > 0x10ffff || is_reserved ? 0 : length;
}

std::string escaped(std::string_view text) {
  std::string safe;
  while (!text.empty()) {
    const size_t length = character_length(text);
    if (length == 0) {
      safe += '?';
    } else if (std::string_view("<>&\"").find(text.front()) != std::string_view::npos) {
      safe += concat("&#", int{text.front()}, ";");
    } else {
      safe += text.substr(0, length);
    }
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return safe;
}

std::string case_xml(const std::string& command, const TestCase& test) {
  const std::string start =
      concat(R"(    <testcase classname=")", escaped(command), R"(" name=")", escaped(test.name),
             R"(" time=")", std::to_string(test.seconds), "\"");
  if (test.outcome == TestCase::Outcome::passed) return start + "/>\n";
  const char* const tag = test.outcome == TestCase::Outcome::failed ? "failure" : "skipped";
  return concat(start, ">\n      <", tag, R"( message=")", escaped(test.message), "\">",
                escaped(test.details), "</", tag, ">\n    </testcase>\n");
}

}  // namespace

std::string junit_xml(const std::string& command, std::span<const TestCase> cases) {
  const auto count = [&](TestCase::Outcome outcome) {
    return std::ranges::count(cases, outcome, &TestCase::outcome);
  };
  std::string text =
      concat(R"(<?xml version="1.0" encoding="UTF-8"?>)", "\n<testsuites>\n",
             R"(  <testsuite name="shadowverbs explore" tests=")", cases.size(), R"(" failures=")",
             count(TestCase::Outcome::failed), R"(" errors="0" skipped=")",
             count(TestCase::Outcome::skipped), "\">\n");
  for (const TestCase& test : cases) text += case_xml(command, test);
  return text + "  </testsuite>\n</testsuites>\n";
}

}  // namespace sv::tools
