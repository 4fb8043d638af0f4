// Between text and nodes: the one file here that includes nlohmann/json.
#include <nlohmann/json.hpp>

#include "tools/trace/json/encoding.h"
#include "tools/trace/json/node.h"
#include "tools/trace/json/tidy.h"

namespace sv::tools::json {
namespace {

using Kind = Node::Kind;

std::string plain_cause(const std::string& message) {
  if (message.find("ill-formed UTF-8") != std::string::npos) {
    return "this text is not UTF-8; save the file as UTF-8 or UTF-16";
  }
  const size_t dash = message.find(" - ");
  const size_t start = dash != std::string::npos ? dash + 3 : message.find("] ") + 2;
  std::string cause = message.substr(start, message.find("; last read") - start).substr(0, 200);
  const bool wants_closing = cause.ends_with("expected '}'") || cause.ends_with("expected ']'");
  if (wants_closing && cause.find("end of input") == std::string::npos) cause += " or a comma";
  return "not valid JSON: " + cause;
}

// The library reports no positions, but its events come in the order of the tidier's tokens.
class Builder final : public nlohmann::json_sax<nlohmann::json> {
 public:
  Builder(std::string_view text, const std::vector<size_t>& starts)
      : text_(text), starts_(starts), locator_(text) {}

  Node take() { return std::move(root_); }

  bool null() override { return add({}); }
  bool boolean(bool value) override { return add(Node::boolean(value)); }
  bool number_unsigned(number_unsigned_t value) override { return add(Node::integer(value)); }
  bool number_integer(number_integer_t value) override {
    return add({.kind = Kind::number, .text = std::to_string(value)});
  }
  bool number_float(number_float_t /*value*/, const string_t& digits) override {
    return add({.kind = Kind::number, .text = digits});
  }
  bool string(string_t& value) override { return add(Node::string(value)); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(size_t /*size*/) override { return add(Node::object()); }
  bool start_array(size_t /*size*/) override { return add(Node::list()); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(string_t& key) override {
    open_.back()->members.push_back({.key = key, .position = next_position()});
    return true;
  }

  bool parse_error(size_t consumed, const std::string& /*token*/,
                   const nlohmann::json::exception& error) override {
    size_t offset = consumed - 1;
    if (token_ < starts_.size()) offset = std::min(offset, starts_[token_]);
    throw Mistake(Locator(text_).at(offset), plain_cause(error.what()));
  }

 private:
  Position next_position() {
    return locator_.at(token_ < starts_.size() ? starts_[token_++] : text_.size());
  }

  Node& vacancy() {
    if (open_.empty()) return root_;
    Node& parent = *open_.back();
    return parent.is(Kind::list) ? parent.items.emplace_back() : parent.members.back().value;
  }

  bool add(Node node) {
    node.position = next_position();
    Node& placed = vacancy() = std::move(node);
    if (!placed.is_scalar()) open_.push_back(&placed);
    return true;
  }

  bool close() {
    open_.pop_back();
    return true;
  }

  std::string_view text_;
  const std::vector<size_t>& starts_;
  Locator locator_;
  size_t token_ = 0;
  Node root_;
  std::vector<Node*> open_;
};

std::string escaped(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

// `used` is how much of the line stands before the node.
std::string laid_out(const Node& node, size_t indent, size_t used) {
  std::string text = on_one_line(node);
  if (node.is_scalar() || used + text.size() < 100) return text;

  const std::string margin(indent + 2, ' ');
  text = node.is(Kind::list) ? "[" : "{";
  const auto add_line = [&](const std::string& label, const Node& value) {
    text += (text.size() == 1 ? "\n" : ",\n") + margin + label;
    text += laid_out(value, margin.size(), margin.size() + label.size());
  };
  for (const Node& item : node.items) add_line("", item);
  for (const Member& member : node.members) add_line(escaped(member.key) + ": ", member.value);
  return text + "\n" + std::string(indent, ' ') + (node.is(Kind::list) ? "]" : "}");
}

}  // namespace

Node parse(std::string_view bytes) {
  if (bytes.size() > kMaxBytes) throw Mistake({}, "larger than the limit of 16 MiB");
  const std::string text = to_utf8(bytes);
  const TidyText tidied = tidy(text);
  if (tidied.starts.empty()) throw Mistake({}, "there is no JSON here; the file is empty");
  Builder builder(text, tidied.starts);
  nlohmann::json::sax_parse(tidied.text, &builder);
  return builder.take();
}

std::string valid_utf8(const std::string& text) { return parse(escaped(text)).text; }

std::string on_one_line(const Node& node) {
  if (node.is(Kind::null)) return "null";
  if (node.is(Kind::string)) return escaped(node.text);
  if (node.is_scalar()) return node.text;

  std::string inner;
  const auto append = [&](const std::string& part) { inner += (inner.empty() ? "" : ", ") + part; };
  for (const Node& item : node.items) append(on_one_line(item));
  for (const Member& member : node.members) {
    append(escaped(member.key) + ": " + on_one_line(member.value));
  }
  return node.is(Kind::list) ? "[" + inner + "]" : "{" + inner + "}";
}

std::string indented(const Node& node) { return laid_out(node, 0, 0) + "\n"; }

}  // namespace sv::tools::json
