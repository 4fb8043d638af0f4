// What a team has accepted, as lines of KIND:PATTERN in the manner of the sanitizers' files.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "tools/report/report.h"

namespace sv::tools {

class Suppressions {
 public:
  Suppressions() = default;
  // Throws Error, naming `source` and the line.
  Suppressions(std::string_view bytes, const std::string& source);

  // `kind` is a finding's id, "crash", "hang" or "failure".
  bool accepts(std::string_view kind, std::string_view bug,
               std::span<const StackFrame> stack) const;

  // Equal for two files that say the same.
  std::string digest() const;

 private:
  struct Entry {
    std::string kind;
    std::string glob;
  };

  std::vector<Entry> entries_;
};

}  // namespace sv::tools
