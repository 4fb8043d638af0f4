#include "tools/report/formats/junit.h"

#include <algorithm>

#include "sim/os/text.h"
#include "tools/report/formats/markup.h"

namespace sv::tools {
namespace {

using sim::concat;
using Outcome = TestCase::Outcome;

std::string attribute(std::string_view name, const auto& value) {
  return concat(" ", name, "=\"", escaped(concat(value)), "\"");
}

std::string case_xml(const std::string& class_name, const TestCase& test) {
  const std::string start =
      concat("    <testcase", attribute("classname", class_name), attribute("name", test.name),
             test.file.empty() ? "" : attribute("file", test.file),
             attribute("time", std::to_string(test.seconds)));
  if (test.outcome == Outcome::passed) return start + "/>\n";
  const char* const tag = test.outcome == Outcome::skipped  ? "skipped"
                          : test.outcome == Outcome::failed ? "failure"
                                                            : "error";
  return concat(start, ">\n      <", tag, attribute("message", test.message), ">",
                escaped(test.details), "</", tag, ">\n    </testcase>\n");
}

}  // namespace

std::string junit_xml(const std::string& suite, const std::string& class_name,
                      std::span<const TestCase> cases) {
  const auto count = [&](const char* name, Outcome outcome) {
    return attribute(name, std::ranges::count(cases, outcome, &TestCase::outcome));
  };
  std::string body;
  double seconds = 0;
  for (const TestCase& test : cases) {
    body += case_xml(class_name, test);
    seconds += test.seconds;
  }
  return concat(R"(<?xml version="1.0" encoding="UTF-8"?>)", "\n<testsuites>\n  <testsuite",
                attribute("name", suite), attribute("tests", cases.size()),
                count("failures", Outcome::failed), count("errors", Outcome::error),
                count("skipped", Outcome::skipped), attribute("time", std::to_string(seconds)),
                ">\n", body, "  </testsuite>\n</testsuites>\n");
}

}  // namespace sv::tools
