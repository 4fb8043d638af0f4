#include "tools/trace/json/tidy.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "tools/trace/json/encoding.h"

namespace sv::tools::json {
namespace {

// What a copy from a web page, two files joined, or a DOS editor leaves between tokens.
constexpr auto kOddSpaces =
    std::to_array<std::string_view>({"\u00A0", "\u200B", "\u202F", "\u3000", "\uFEFF", "\x1A"});
constexpr auto kWrongQuotes =
    std::to_array<std::string_view>({"'", "\u2018", "\u2019", "\u201C", "\u201D", "\u201E"});

class Tidier {
 public:
  explicit Tidier(std::string_view text) : input_(text), output_{std::string(text), {}} {}

  TidyText run() {
    while (offset_ < input_.size()) {
      if (!skip_filler()) take_token();
    }
    return std::move(output_);
  }

 private:
  [[noreturn]] void reject(const std::string& cause) const {
    throw Mistake(Locator(input_).at(offset_), cause);
  }

  bool sees(std::string_view text) const { return input_.substr(offset_).starts_with(text); }

  void blank_until(size_t end) {
    for (end = std::min(end, input_.size()); offset_ < end; ++offset_) output_.text[offset_] = ' ';
  }

  bool skip_filler() {
    const size_t start = offset_;
    const char first = input_[offset_];
    if (first == ' ' || first == '\n' || first == '\t' || first == '\r') {
      ++offset_;
    } else if (first == '#' || sees("//")) {
      blank_until(input_.find_first_of("\r\n", offset_));
    } else if (sees("/*")) {
      const size_t end = input_.find("*/", offset_ + 2);
      if (end == std::string_view::npos) reject("this comment is never closed");
      blank_until(end + 2);
    } else {
      for (const std::string_view space : kOddSpaces) {
        if (sees(space)) blank_until(offset_ + space.size());
      }
    }
    return offset_ != start;
  }

  void take_token() {
    const char first = input_[offset_];
    if (first == ']' || first == '}') {
      if (comma_ != kNoComma) output_.text[comma_] = ' ';
      if (depth_ > 0) --depth_;
    }
    comma_ = first == ',' && after_value_ ? offset_ : kNoComma;
    after_value_ = first != ',' && first != ':' && first != '[' && first != '{';
    if (first == ',' || first == ':' || first == ']' || first == '}') {
      ++offset_;
      return;
    }
    if (output_.starts.size() == kMaxTokens) {
      reject("more than 1000000 keys and values (and a trace holds at most 10000 rules)");
    }
    output_.starts.push_back(offset_);
    if (first == '[' || first == '{') {
      if (++depth_ > kMaxDepth) reject("nested more than 64 levels deep");
      ++offset_;
    } else if (first == '"') {
      take_string();
    } else {
      take_bare_word();
    }
  }

  void take_string() {
    size_t end = offset_ + 1;
    while (end < input_.size() && input_[end] != '"' && input_[end] != '\n') {
      end += input_[end] == '\\' ? 2 : 1;
    }
    if (end >= input_.size() || input_[end] != '"') reject("this string is not closed on its line");
    offset_ = end + 1;
  }

  void take_bare_word() {
    for (const std::string_view quote : kWrongQuotes) {
      if (sees(quote)) reject("JSON needs plain double quotes (\"), not " + std::string(quote));
    }
    if (sees("```")) reject("this is a Markdown fence; take it out");
    size_t end = offset_;
    const auto in_word = [](char byte) {
      return std::isalnum(static_cast<unsigned char>(byte)) != 0 ||
             std::string_view("_.+-%").find(byte) != std::string::npos;
    };
    while (end < input_.size() && in_word(input_[end])) ++end;
    if (end == offset_) reject("this character has no place in JSON");

    const std::string_view word = input_.substr(offset_, end - offset_);
    const std::string lower = folded(word.substr(0, 6));
    if (lower.size() == word.size() && (lower == "true" || lower == "false" || lower == "null")) {
      output_.text.replace(offset_, lower.size(), lower);
    } else if (word.find_first_not_of("0123456789.+-eE") != std::string_view::npos) {
      reject(in_quotes(word) + " is not a JSON number, and text needs double quotes");
    }
    offset_ = end;
  }

  static constexpr size_t kNoComma = std::string_view::npos;

  std::string_view input_;
  TidyText output_;
  size_t offset_ = 0;
  size_t depth_ = 0;
  size_t comma_ = kNoComma;  // the last token, if it was a comma that followed a value
  bool after_value_ = false;
};

}  // namespace

TidyText tidy(std::string_view text) { return Tidier(text).run(); }

}  // namespace sv::tools::json
