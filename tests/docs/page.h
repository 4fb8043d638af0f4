// A page of the manual, read for what can be tried.
//
// A `sh` block must succeed; a command that ends with the comment "# exits N" must have that
// status. In a `console` block the lines after "$ " are run, and the others must be in their
// output, in order, with "..." for any text. On the line before a block, "<!-- not run: REASON -->"
// leaves it out, and "<!-- file: NAME -->" saves it for the commands that follow.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace sv::test {

struct Block {
  int line = 0;  // of its opening fence
  std::string
      file;  // if set, `text` is this file's contents; otherwise it is a script for `bash -e`
  std::string text;
  std::vector<std::string> output;  // the pieces that the script must print
};

std::vector<Block> blocks_of(const std::string& page);

// The files that it links to, without their anchors.
std::vector<std::string> local_links_of(const std::string& page);

// The first piece that does not follow the one before it in `text`. Runs of blanks count as one.
std::optional<std::string> first_missing(const std::vector<std::string>& pieces,
                                         const std::string& text);

}  // namespace sv::test
