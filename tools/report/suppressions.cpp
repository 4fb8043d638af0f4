#include "tools/report/suppressions.h"

#include <fnmatch.h>

#include <algorithm>
#include <boost/algorithm/string/trim.hpp>
#include <sstream>

#include "sim/log/checks.h"
#include "sim/os/text.h"
#include "tools/cli/error.h"
#include "tools/report/places.h"
#include "tools/trace/fields/vocabulary.h"
#include "tools/trace/json/encoding.h"

namespace sv::tools {
namespace {

constexpr std::string_view kBug = "bug";

std::vector<std::string_view> kinds() {
  std::vector<std::string_view> all{kBug, "crash", "hang", "failure"};
  for (const sim::CheckInfo& check : sim::kChecks) all.push_back(check.id);
  return all;
}

bool is_bug_id(std::string_view text) {
  const size_t dash = text.rfind('-');
  return dash != std::string::npos && text.size() - dash == 9 &&
         text.find_first_not_of("0123456789abcdef", dash + 1) == std::string::npos &&
         std::ranges::count(kinds(), text.substr(0, dash)) != 0;
}

// A pattern matches any part of a name, unless ^ or $ holds it to an end. Only * is a wildcard.
std::string glob_of(std::string_view pattern) {
  std::string glob = pattern.starts_with('^') ? "" : "*";
  const char* const end = pattern.ends_with('$') ? "" : "*";
  if (pattern.starts_with('^')) pattern.remove_prefix(1);
  if (pattern.ends_with('$')) pattern.remove_suffix(1);
  for (const char character : pattern) glob.append(character == '*' ? "" : "\\") += character;
  return glob + end;
}

bool matches(const std::string& glob, const StackFrame& frame) {
  const std::string without_parameters = frame.function.substr(0, frame.function.rfind('('));
  return std::ranges::any_of(
      std::array{frame.function, without_parameters, frame.file, std::string(file_name(frame.file)),
                 std::string(file_name(frame.module))},
      [&](const std::string& name) {
        return !name.empty() && fnmatch(glob.c_str(), name.c_str(), 0) == 0;
      });
}

}  // namespace

Suppressions::Suppressions(std::string_view bytes, const std::string& source) {
  size_t number = 0;
  const auto reject = [&](const std::string& cause) {
    return Error(sim::concat(source, ":", std::max<size_t>(number, 1), ": ", cause));
  };
  std::string text;
  try {
    text = json::to_utf8(bytes);
  } catch (const json::Mistake& mistake) {
    throw reject(mistake.what());
  }
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    ++number;
    line = boost::trim_copy(line.substr(0, std::min(line.find(" #"), line.find("\t#"))));
    if (line.empty() || line.starts_with('#')) continue;
    if (is_bug_id(line)) line = sim::concat(kBug, ":", line);
    const size_t colon = line.find(':');
    if (colon == std::string::npos) {
      throw reject("expected KIND:PATTERN or a bug's id, not " + json::in_quotes(line));
    }
    const std::string kind = boost::trim_copy(line.substr(0, colon));
    const std::string pattern = boost::trim_copy(line.substr(colon + 1));
    if (std::ranges::count(kinds(), kind) == 0) throw reject(unknown("kind", kind, kinds()));
    if (pattern.empty()) throw reject("the pattern is empty; * matches anything");
    if (kind == kBug && !is_bug_id(pattern)) {
      throw reject(json::in_quotes(pattern) + " is not a bug's id, such as crash-0123abcd");
    }
    entries_.push_back({kind, kind == kBug ? pattern : glob_of(pattern)});
  }
}

bool Suppressions::accepts(std::string_view kind, std::string_view bug,
                           std::span<const StackFrame> stack) const {
  return std::ranges::any_of(entries_, [&](const Entry& entry) {
    if (entry.kind == kBug) return entry.glob == bug;
    if (entry.kind != kind) return false;
    return entry.glob.find_first_not_of('*') == std::string::npos ||
           std::ranges::any_of(stack,
                               [&](const auto& frame) { return matches(entry.glob, frame); });
  });
}

std::string Suppressions::digest() const {
  std::string text;
  for (const auto& [kind, glob] : entries_) text += sim::concat(kind, ":", glob, "\n");
  return text;
}

}  // namespace sv::tools
