// The files that a subcommand is to write when its work is done.
#pragma once

#include <string>
#include <vector>

namespace sv::tools {

// Call it before that work. Throws Error if one cannot be written, or is also another or an input.
// Otherwise it empties them, so that an earlier result cannot pass for that of a failed start.
void claim_outputs(const std::vector<std::string>& outputs, const std::vector<std::string>& inputs);

// The same for --junit. It also refuses a .json file: a trace that a forgotten name has let in.
void claim_junit(const std::string& path, const std::vector<std::string>& inputs);

}  // namespace sv::tools
