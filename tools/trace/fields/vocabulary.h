// A set of words, each of which stands for a number.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tools/trace/json/node.h"

namespace sv::tools {

struct Word {
  std::string_view text;
  uint32_t value;
  std::string_view help;  // for the reference
};

struct Vocabulary {
  std::string_view noun;                   // what messages and the schema call one of its words
  std::vector<Word> words;                 // a later word for the same value is an alias
  std::vector<std::string_view> prefixes;  // which may be written or left out

  std::optional<uint32_t> find(std::string_view text) const;
  uint32_t read(const json::Node& node) const;
  std::string_view name(uint32_t value) const;
  std::vector<std::string_view> names() const;  // without the aliases
  json::Node schema() const;
};

// Each name stands for its index. Empty ones are left out.
std::vector<Word> numbered(std::span<const std::string_view> names, std::vector<Word> aliases = {});

// "a, b or c"
std::string one_of(const std::vector<std::string_view>& words);

// `unknown NOUN "text"`, with the nearest of the choices, and all of them if they are few.
std::string unknown(std::string_view noun, std::string_view text,
                    const std::vector<std::string_view>& choices);

}  // namespace sv::tools
