#include "tools/trace/fields/vocabulary.h"

#include <algorithm>
#include <cctype>
#include <numeric>

namespace sv::tools {
namespace {

using json::folded;
using json::Node;

// Edits between two words; swapping neighbours is one.
size_t distance(const std::string& from, const std::string& to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  std::vector<size_t> last = row;
  for (size_t i = 1; i <= from.size(); ++i) {
    const std::vector<size_t> before_last = std::exchange(last, row);
    row[0] = i;
    for (size_t j = 1; j <= to.size(); ++j) {
      const size_t change = from[i - 1] == to[j - 1] ? 0 : 1;
      row[j] = std::min({last[j] + 1, row[j - 1] + 1, last[j - 1] + change});
      if (i > 1 && j > 1 && from[i - 1] == to[j - 2] && from[i - 2] == to[j - 1]) {
        row[j] = std::min(row[j], before_last[j - 2] + 1);
      }
    }
  }
  return row.back();
}

// From 0 to 1. A word that is cut short, or drawn out, is nearer than its edits say.
double remoteness(const std::string& typed, const std::string& word) {
  const auto edits = static_cast<double>(distance(typed, word));
  const double share =
      edits / static_cast<double>(std::max({typed.size(), word.size(), size_t{1}}));
  const bool abridged = std::min(typed.size(), word.size()) >= 3 &&
                        (word.starts_with(typed) || typed.starts_with(word));
  return abridged ? share / 2 : share;
}

bool same_word(std::string_view folded_text, std::string_view word) {
  size_t matched = 0;
  for (const unsigned char letter : word) {
    if (letter == '_') continue;
    if (matched == folded_text.size() || folded_text[matched++] != std::tolower(letter))
      return false;
  }
  return matched == folded_text.size();
}

std::string in_any_case(const std::vector<std::string_view>& words) {
  std::string pattern;
  for (const std::string_view word : words) {
    if (!pattern.empty()) pattern += '|';
    for (const unsigned char letter : word) {
      if (std::isalpha(letter) == 0) {
        pattern += static_cast<char>(letter);
      } else {
        pattern += {'[', static_cast<char>(std::toupper(letter)),
                    static_cast<char>(std::tolower(letter)), ']'};
      }
    }
  }
  return "(" + pattern + ")";
}

}  // namespace

std::optional<uint32_t> Vocabulary::find(std::string_view text) const {
  const std::string typed = folded(text);
  std::vector<std::string> spellings{typed};
  for (const std::string_view prefix : prefixes) {
    const std::string head = folded(prefix);
    spellings.push_back(typed.starts_with(head) ? typed.substr(head.size()) : head + typed);
  }
  for (const std::string& spelling : spellings) {
    for (const Word& word : words) {
      if (same_word(spelling, word.text)) return word.value;
    }
  }
  return std::nullopt;
}

uint32_t Vocabulary::read(const Node& node) const {
  if (!node.is_scalar()) node.reject("expected one " + std::string(noun) + ", not " + node.shown());
  if (const auto value = find(node.text)) return *value;
  std::string_view typed = node.text;
  for (const std::string_view prefix : prefixes) {
    const bool words_have_it = words.front().text.starts_with(prefixes.front());
    if (!words_have_it && folded(typed.substr(0, prefix.size())) == folded(prefix)) {
      typed.remove_prefix(std::min(prefix.size(), typed.size()));
    }
  }
  node.reject(unknown(noun, typed, names()));
}

std::string_view Vocabulary::name(uint32_t value) const {
  for (const Word& word : words) {
    if (word.value == value) return word.text;
  }
  return "unknown";
}

std::vector<std::string_view> Vocabulary::names() const {
  std::vector<std::string_view> result;
  for (const Word& word : words) {
    if (name(word.value) == word.text) result.push_back(word.text);
  }
  return result;
}

Node Vocabulary::schema() const {
  // Editors complete from the list; the pattern lets the other spellings pass.
  Node offered = Node::list();
  for (const std::string_view word : names()) offered.items.push_back(Node::string(word));
  std::vector<std::string_view> stems;
  for (const Word& word : words) {
    std::string_view& stem = stems.emplace_back(word.text);
    for (const std::string_view prefix : prefixes) {
      if (word.text.starts_with(prefix)) stem.remove_prefix(prefix.size());
    }
  }
  const std::string head = prefixes.empty() ? "" : in_any_case(prefixes) + "?";
  const Node spelled = Node::object()
                           .add("type", Node::string("string"))
                           .add("pattern", Node::string("^" + head + in_any_case(stems) + "$"));
  return Node::object().add("anyOf", Node::list({Node::object().add("enum", offered), spelled}));
}

std::vector<Word> numbered(std::span<const std::string_view> names, std::vector<Word> aliases) {
  std::vector<Word> words;
  for (uint32_t index = 0; index < names.size(); ++index) {
    if (!names[index].empty()) words.push_back({names[index], index});
  }
  std::move(aliases.begin(), aliases.end(), std::back_inserter(words));
  return words;
}

std::string one_of(const std::vector<std::string_view>& words) {
  std::string text;
  for (size_t index = 0; index < words.size(); ++index) {
    if (index > 0) text += index + 1 == words.size() ? " or " : ", ";
    text += words[index];
  }
  return text;
}

std::string unknown(std::string_view noun, std::string_view text,
                    const std::vector<std::string_view>& choices) {
  std::string message = "unknown " + std::string(noun) + " " + json::in_quotes(text);
  if (choices.empty()) return message + "; there is none yet";

  const std::string typed = folded(text.substr(0, 80));
  std::pair<double, std::string_view> nearest{2, {}};
  for (const std::string_view choice : choices) {
    const double score = remoteness(typed, folded(choice));
    if (score < nearest.first) nearest = {score, choice};
  }
  message += "; did you mean " + json::in_quotes(nearest.second) + "?";
  if (nearest.first > 0.34 && choices.size() > 1 && choices.size() <= 32) {
    message += " It can be " + one_of(choices);
  }
  return message;
}

}  // namespace sv::tools
