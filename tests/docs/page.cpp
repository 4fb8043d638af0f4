#include "page.h"

#include <sstream>

namespace sv::test {
namespace {

using Lines = std::vector<std::string>;

// What stands between `before` and the next `after`, at or beyond `from`; `from` moves past it.
std::optional<std::string> between(const std::string& text, const std::string& before,
                                   const std::string& after, size_t& from) {
  const size_t found = text.find(before, from);
  if (found == std::string::npos) return std::nullopt;
  const size_t start = found + before.size();
  from = text.find(after, start);
  return text.substr(start, from - start);
}

std::string squeezed(const std::string& text) {
  std::istringstream words(text);
  std::string result;
  for (std::string word; words >> word;) result += (result.empty() ? "" : " ") + word;
  return result;
}

std::string with_status_checked(const std::string& line) {
  const std::string mark = "# exits ";
  const size_t comment = line.rfind(mark);
  if (comment == std::string::npos) return line;
  const int status = std::stoi(line.substr(comment + mark.size()));
  return line.substr(0, comment) + "&& exit 1 || test $? = " + std::to_string(status);
}

void add_pieces(const std::string& line, Lines& pieces) {
  const std::string closed = "..." + line + "...";
  for (size_t at = 0; const auto piece = between(closed, "...", "...", at);) {
    if (!squeezed(*piece).empty()) pieces.push_back(*piece);
  }
}

void read_session(const Lines& lines, Block& block) {
  block.text = "exec 2>&1; set +e\n";
  bool continues = false;
  for (const std::string& line : lines) {
    if (continues || line.starts_with("$ ")) {
      block.text += line.substr(continues ? 0 : 2) + "\n";
      continues = line.ends_with('\\');
    } else {
      add_pieces(line, block.output);
    }
  }
  block.text += "exit 0\n";
}

}  // namespace

std::vector<Block> blocks_of(const std::string& page) {
  std::vector<Block> blocks;
  std::istringstream stream(page);
  int number = 0;
  const auto next = [&](std::string& line) { return ++number, bool{std::getline(stream, line)}; };
  for (std::string before, line; next(line); before = line) {
    const size_t indent = line.find_first_not_of(' ');
    if (indent == std::string::npos || line.compare(indent, 3, "```") != 0) continue;
    const std::string language = line.substr(indent + 3);
    size_t start = 0;
    Block block{.line = number, .file = between(before, "<!-- file: ", " -->", start).value_or("")};
    Lines lines;
    while (next(line) && squeezed(line) != "```") lines.push_back(line.erase(0, indent));

    if (before.find("<!-- not run: ") != std::string::npos) continue;
    if (!block.file.empty()) {
      for (const std::string& text : lines) block.text += text + "\n";
    } else if (language == "sh" || language == "bash") {
      for (const std::string& text : lines) block.text += with_status_checked(text) + "\n";
    } else if (language == "console") {
      read_session(lines, block);
    } else {
      continue;
    }
    blocks.push_back(block);
  }
  return blocks;
}

Lines local_links_of(const std::string& page) {
  std::string prose;
  std::istringstream stream(page);
  bool is_code = false;
  for (std::string part; std::getline(stream, part, '`'); is_code = !is_code) {
    if (!is_code) prose += part;
  }
  Lines links;
  for (size_t at = 0; const auto link = between(prose, "](", ")", at);) {
    if (link->find(':') == std::string::npos && !link->starts_with('#')) {
      links.push_back(link->substr(0, link->find('#')));
    }
  }
  return links;
}

std::optional<std::string> first_missing(const Lines& pieces, const std::string& text) {
  const std::string all = squeezed(text);
  size_t at = 0;
  for (const std::string& piece : pieces) {
    at = all.find(squeezed(piece), at);
    if (at == std::string::npos) return piece;
    at += squeezed(piece).size();
  }
  return std::nullopt;
}

}  // namespace sv::test
