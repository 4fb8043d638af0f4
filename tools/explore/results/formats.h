// A search as other tools read it.
#pragma once

#include <string>

#include "tools/explore/results/search.h"

namespace sv::tools {

// One page that lists the bugs. It lies one folder below their files, which are in `folder`.
std::string index_html(const Search& search, const std::string& folder);

// SARIF 2.1.0, with a result for each bug.
std::string sarif_json(const Search& search, const std::string& folder);

// A test case for each of its own trials, and one for `error` if there was one.
std::string search_junit(const Search& search, const std::string& folder,
                         const std::string& error = "");

}  // namespace sv::tools
