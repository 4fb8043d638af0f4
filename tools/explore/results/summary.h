// A search in words.
#pragma once

#include <string>
#include <vector>

#include "tools/explore/results/search.h"

namespace sv::tools {

// `folder` holds the bug's files.
std::string repeat_line(const BugRecord& bug, const std::string& folder);
std::string bug_text(const Search& search, const BugRecord& bug, const std::string& folder);

// What is no bug, but limits where the command can run.
std::string needs_text(const Search& search);

// How the trials of each kind went, under a row of headings.
using Table = std::vector<std::vector<std::string>>;
Table coverage(const Search& search);

std::string conclusion(const Search& search);  // one line

// Each bug, the coverage and the conclusion.
std::string summary_text(const Search& search, const std::string& folder);

}  // namespace sv::tools
