// Where the results of a search go, for `explore` and `merge` alike.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/cli/command.h"
#include "tools/explore/results/search.h"

namespace sv::tools {

struct Publication {
  std::string folder = "shadowverbs-bugs";
  std::optional<std::string> junit;
  std::optional<std::string> sarif;
  bool require_complete = false;
};

std::vector<Option> publication_flags(Publication& publication);

// Call it before the work. Throws Error if a result could not be written.
void claim(const Publication& publication, const std::vector<std::string>& inputs);

// Each trace, report and log at the top of the folder is a bug's. All else is in this one below it.
std::string search_folder(const std::string& folder);
std::string state_file(const std::string& folder, const Search& search);

// Makes the folders that are missing. Throws Error.
void save_state(const Search& search, const std::string& folder);

// Prints the summary and writes the files. The folder is made only for a bug, or if `keep`. Gives
// the exit status.
int publish(const Search& search, const Publication& publication, bool keep);

}  // namespace sv::tools
