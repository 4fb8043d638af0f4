// Stores plain records as JSON. Each names its keys once, for both writing and reading, in a
// function keys(record, visit). Within a version keys are only ever added, and a reader ignores
// those that it does not know.
#pragma once

#include <algorithm>
#include <charconv>

#include "sim/os/text.h"
#include "tools/cli/error.h"
#include "tools/report/report.h"
#include "tools/trace/json/node.h"

// A key is its member's name. One that was added later is left out while it says nothing, so that
// an earlier file is written back as it was.
#define KEY(name) visit(#name, record.name, true)
#define LATER_KEY(name) visit(#name, record.name, false)

namespace sv::tools {

// clang-format off
void keys(StackFrame& record, auto visit) {
  KEY(module); KEY(offset); KEY(function); KEY(file); KEY(line);
}
// clang-format on

struct RecordFormat {
  std::string_view noun;  // "shadowverbs-NOUN" is the file's "format"
  uint64_t version;
};

namespace records {

using json::Node;

bool says_nothing(const Node& node);
void require(const Node& node, bool holds, const char* wanted);
Node heading(const RecordFormat& format);
void check_heading(const Node& root, const RecordFormat& format);

template <class Value>
concept List = std::same_as<Value, std::vector<typename Value::value_type>>;

template <class Value>
Node to_node(Value& value, const Node& first_keys = Node::object()) {
  if constexpr (std::same_as<Value, bool>) {
    return Node::boolean(value);
  } else if constexpr (std::same_as<Value, uint64_t>) {
    return Node::integer(value);
  } else if constexpr (std::same_as<Value, std::string>) {
    return Node::string(value);
  } else if constexpr (List<Value>) {
    Node list = Node::list();
    for (auto& item : value) list.items.push_back(to_node(item));
    return list;
  } else {
    Node record = first_keys;
    keys(value, [&](const char* key, auto& member, bool always) {
      Node node = to_node(member);
      if (always || !says_nothing(node)) record.add(key, std::move(node));
    });
    return record;
  }
}

template <class Value>
void from_node(const Node& node, Value& value) {
  if constexpr (std::same_as<Value, bool>) {
    require(node, node.is(Node::Kind::boolean), "true or false");
    value = node.text == "true";
  } else if constexpr (std::same_as<Value, uint64_t>) {
    const char* const end = node.text.data() + node.text.size();
    const auto [stop, failure] = std::from_chars(node.text.data(), end, value);
    require(node, failure == std::errc() && stop == end, "a whole number");
  } else if constexpr (std::same_as<Value, std::string>) {
    require(node, node.is(Node::Kind::string), "a string");
    value = node.text;
  } else if constexpr (List<Value>) {
    require(node, node.is(Node::Kind::list), "a list");
    for (const Node& item : node.items) from_node(item, value.emplace_back());
  } else {
    require(node, node.is(Node::Kind::object), "an object");
    keys(value, [&](const char* key, auto& member, bool) {
      if (const json::Member* found = node.find(key)) from_node(found->value, member);
    });
  }
}

}  // namespace records

template <class Record>
std::string record_json(Record record, const RecordFormat& format) {
  return json::indented(records::to_node(record, records::heading(format)));
}

// Throws Error, naming `source` and the place in it.
template <class Record>
Record parse_record(std::string_view text, const std::string& source, const RecordFormat& format) {
  try {
    const json::Node root = json::parse(text);
    records::check_heading(root, format);
    Record record;
    records::from_node(root, record);
    return record;
  } catch (const json::Mistake& mistake) {
    throw Error(sim::concat(source, ":", mistake.position.line, ":", mistake.position.column, ": ",
                            mistake.what()));
  }
}

}  // namespace sv::tools
