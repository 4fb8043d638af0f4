#pragma once

#include <string>
#include <vector>

namespace sv::tools {

inline std::string code(std::string_view text) { return "`" + std::string(text) + "`"; }

// "`a`, `b`"
std::string code_list(const auto& words) {
  std::string text;
  for (const auto& word : words) text += (text.empty() ? "" : ", ") + code(word);
  return text;
}

inline std::string row(const std::vector<std::string>& cells) {
  std::string text = "|";
  for (const std::string& cell : cells) text += cell.empty() ? " |" : " " + cell + " |";
  return text + "\n";
}

inline std::string table_head(const std::vector<std::string>& titles) {
  std::string rule = "|";
  for (size_t column = 0; column < titles.size(); ++column) rule += "---|";
  return "\n" + row(titles) + rule + "\n";
}

// The pages on the format of traces.
std::string traces_page();
std::string devices_page();
std::string scenarios_page();

}  // namespace sv::tools
