// A JSON value that remembers where it was written.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace sv::tools::json {

struct Position {
  uint32_t line = 1;
  uint32_t column = 1;  // in characters

  bool operator==(const Position&) const = default;
};

// Bad input, before the name of its file is known.
class Mistake : public std::runtime_error {
 public:
  Mistake(Position where, const std::string& cause) : runtime_error(cause), position(where) {}
  Position position;
};

struct Member;

struct Node {
  enum class Kind : uint8_t { null, boolean, number, string, list, object };

  Kind kind = Kind::null;
  Position position;
  std::string text;  // of a scalar; a number keeps its digits, so none is lost to a double
  std::vector<Node> items;
  std::vector<Member> members;  // in order, repeats included

  static Node boolean(bool value);
  static Node integer(uint64_t value);
  static Node real(double value);
  static Node string(std::string_view value);
  static Node list();
  static Node list(std::vector<Node> values);
  static Node object();

  bool is(Kind other) const { return kind == other; }
  bool is_scalar() const { return !is(Kind::list) && !is(Kind::object); }

  Node& add(std::string_view key, Node value);

  // Finds a key however it is spelled. A member that is null counts as absent.
  const Member* find(std::string_view key) const;

  // The value as a message shows it.
  std::string shown() const;

  [[noreturn]] void reject(const std::string& cause) const { throw Mistake(position, cause); }
};

struct Member {
  std::string key;
  Position position;
  Node value;

  [[noreturn]] void reject(const std::string& cause) const { throw Mistake(position, cause); }
};

// A word without its letter case and separators, for comparing.
std::string folded(std::string_view word);

// A user's text in quotes, cut if it is long, with control characters escaped.
std::string in_quotes(std::string_view text);

// With U+FFFD in place of each byte that is not UTF-8.
std::string valid_utf8(const std::string& text);

// Takes the bytes of a file in any Unicode encoding, with comments and trailing commas.
Node parse(std::string_view bytes);

std::string on_one_line(const Node& node);

// What fits in 100 columns stays on one line.
std::string indented(const Node& node);

}  // namespace sv::tools::json
