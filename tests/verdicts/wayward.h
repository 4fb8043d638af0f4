#pragma once

#include <algorithm>
#include <filesystem>

#include "skip.h"
#include "support/expect.h"
#include "support/files.h"

namespace sv::test {

inline Words operator+(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

inline Words wayward(const std::string& name, const std::string& build = "wayward") {
  return {build_path("tests/verdicts/" + build), name};
}

// As a shell takes it.
inline std::string line_of(const Words& command) {
  std::string line;
  for (const std::string& word : command) line += "'" + word + "' ";
  return line;
}

// "wayward.c:LINE", of the line whose comment is `mark`.
inline std::string place(const std::string& mark) {
  const std::string source = read_file(source_path("tests/verdicts/wayward.c"));
  const std::string before = source.substr(0, source.find("// " + mark + "\n"));
  return "wayward.c:" + std::to_string(1 + std::ranges::count(before, '\n')) + ")";
}

inline size_t occurrences(std::string_view text, std::string_view part) {
  size_t count = 0;
  for (size_t at = 0; (at = text.find(part, at)) != std::string_view::npos; ++at) ++count;
  return count;
}

// What follows each `start` in the text, to the end of its line.
inline Words lines_after(const std::string& text, const std::string& start) {
  Words found;
  for (size_t at = 0; (at = text.find(start, at)) != std::string::npos;) {
    at += start.size();
    found.push_back(text.substr(at, text.find('\n', at) - at));
  }
  return found;
}

inline bool lacks(const std::string& program) {
  if (is_installed(program) || std::filesystem::exists(program)) return false;
  report_skip(program.c_str());
  return true;
}

// A folder to search in. The time-out is one that no busy machine reaches.
struct Workplace : TempFolder {
  Result explore(const Words& options, const Words& command, int status,
                 const std::string& text = "") const {
    const bool has_timeout = std::ranges::count(options, "--timeout") != 0;
    return expect(
        shadowverbs(Words{"explore"} + options +
                    (has_timeout ? Words{"--"} : Words{"--timeout", "60", "--"}) + command),
        status, text, {.folder = path()});
  }

  // Only ibv_create_cq fails.
  Result fail_cqs(const Words& command, int status, const std::string& text = "",
                  const Words& options = {}) const {
    return explore(Words{"--verb", "ibv_create_cq"} + options, command, status, text);
  }
};

}  // namespace sv::test
