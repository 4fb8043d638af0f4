#include <filesystem>

#include "sim/os/text.h"
#include "tools/replay/outcome.h"
#include "tools/trace/json/node.h"

namespace sv::tools::replay {
namespace {

using sim::concat;

std::string escaped(const std::string& raw) {
  const std::string text = json::valid_utf8(raw);
  std::string result;
  for (size_t index = 0; index < text.size(); ++index) {
    const auto byte = static_cast<unsigned char>(text[index]);
    const std::string_view rest = std::string_view(text).substr(index);
    // XML has no way to write these two, or most control characters.
    if (rest.starts_with("\uFFFE") || rest.starts_with("\uFFFF")) {
      result += '?';
      index += 2;
    } else if (byte < ' ' && byte != '\n' && byte != '\t') {
      result += '?';
    } else if (byte == '<' || byte == '>' || byte == '&' || byte == '"') {
      result += concat("&#", unsigned{byte}, ";");
    } else {
      result += text[index];
    }
  }
  return result;
}

std::string test_case(const Outcome& outcome) {
  const std::string start =
      concat("    <testcase classname=\"shadowverbs.replay\" name=\"",
             escaped(std::filesystem::path(outcome.source).stem()), "\" file=\"",
             escaped(outcome.source), "\" time=\"", std::to_string(outcome.seconds), "\"");
  if (outcome.verdict == Verdict::passed) return start + "/>\n";
  const char* tag = outcome.verdict == Verdict::skipped  ? "skipped"
                    : outcome.verdict == Verdict::failed ? "failure"
                                                         : "error";
  return concat(start, ">\n      <", tag, " message=\"",
                escaped(outcome.message.substr(0, outcome.message.find('\n'))), "\">",
                escaped(outcome.message), "</", tag, ">\n    </testcase>\n");
}

}  // namespace

std::string junit_xml(const std::vector<Outcome>& outcomes) {
  std::string cases;
  double seconds = 0;
  for (const Outcome& outcome : outcomes) {
    cases += test_case(outcome);
    seconds += outcome.seconds;
  }
  return concat("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n",
                "  <testsuite name=\"shadowverbs replay\" tests=\"", outcomes.size(),
                "\" failures=\"", count_of(outcomes, Verdict::failed), "\" errors=\"",
                count_of(outcomes, Verdict::error), "\" skipped=\"",
                count_of(outcomes, Verdict::skipped), "\" time=\"", std::to_string(seconds),
                "\">\n", cases, "  </testsuite>\n</testsuites>\n");
}

}  // namespace sv::tools::replay
