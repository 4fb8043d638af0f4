#include "tools/trace/json/node.h"

#include <array>
#include <charconv>

namespace sv::tools::json {

Node Node::boolean(bool value) { return {.kind = Kind::boolean, .text = value ? "true" : "false"}; }

Node Node::integer(uint64_t value) { return {.kind = Kind::number, .text = std::to_string(value)}; }

Node Node::real(double value) {
  std::array<char, 32> digits{};
  char* end = std::to_chars(digits.begin(), digits.end(), value, std::chars_format::general).ptr;
  return {.kind = Kind::number, .text = std::string(digits.data(), end)};
}

Node Node::string(std::string_view value) {
  return {.kind = Kind::string, .text = std::string(value)};
}

Node Node::list() { return {.kind = Kind::list}; }

Node Node::list(std::vector<Node> values) {
  return {.kind = Kind::list, .items = std::move(values)};
}

Node Node::object() { return {.kind = Kind::object}; }

Node& Node::add(std::string_view key, Node value) {
  members.push_back({.key = std::string(key), .value = std::move(value)});
  return *this;
}

const Member* Node::find(std::string_view key) const {
  const std::string wanted = folded(key);
  for (const Member& member : members) {
    if (!member.value.is(Kind::null) && folded(member.key) == wanted) return &member;
  }
  return nullptr;
}

std::string Node::shown() const {
  switch (kind) {
    case Kind::null:
      return "null";
    case Kind::list:
      return "a list";
    case Kind::object:
      return "an object";
    case Kind::string:
      return in_quotes(text);
    default:
      return text.size() > 40 ? text.substr(0, 40) + "..." : text;
  }
}

std::string folded(std::string_view word) {
  std::string result;
  for (const char letter : word) {
    if (letter == '_' || letter == '-' || letter == ' ' || letter == '\t') continue;
    result += letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  }
  return result;
}

std::string in_quotes(std::string_view text) {
  size_t length = 60;
  if (text.size() <= length) return on_one_line(Node::string(text));
  while (length > 0 && (text[length] & 0xC0) == 0x80) --length;
  return on_one_line(Node::string(std::string(text.substr(0, length)) + "..."));
}

}  // namespace sv::tools::json
