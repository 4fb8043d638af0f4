#include "tools/trace/fields/field.h"

#include <algorithm>

#include "tools/trace/fields/vocabulary.h"

namespace sv::tools {
namespace {

using json::in_quotes;
using json::Member;
using json::Node;
using Kind = Node::Kind;

// For those whose tools refuse real comments.
bool is_remark(std::string_view key) {
  return key.starts_with("//") || key == "$comment" || key == "_comment" || key == "comment";
}

size_t index_of(const Member& member, const Fields& fields, std::string_view noun) {
  for (size_t index = 0; index < fields.size(); ++index) {
    if (fields[index].key == member.key) return index;
  }
  const std::string key = json::folded(member.key);
  std::vector<std::string_view> keys;
  for (const Field& field : fields) {
    const bool by_alias = !field.alias.empty() && key == json::folded(field.alias);
    if (by_alias || key == json::folded(field.key)) return keys.size();
    keys.push_back(field.key);
  }
  member.reject("in " + std::string(noun) + ": " + unknown("key", member.key, keys));
}

// Null if nothing differs.
Node changes(const Node& value, const Node& baseline) {
  if (json::on_one_line(value) == json::on_one_line(baseline)) return {};
  if (!value.is(Kind::object)) return value;
  Node result = Node::object();
  for (const Member& member : value.members) {
    const Member* usual = baseline.find(member.key);
    Node changed = usual != nullptr ? changes(member.value, usual->value) : member.value;
    if (!changed.is(Kind::null)) result.add(member.key, std::move(changed));
  }
  return result;
}

}  // namespace

Node Definitions::refer(std::string_view name, const std::function<Node()>& make) {
  std::string key(name);
  std::replace(key.begin(), key.end(), ' ', '_');
  if (const auto [part, added] = parts_.try_emplace(key); added) part->second = make();
  return Node::object().add("$ref", Node::string("#/definitions/" + key));
}

Node Definitions::all() const {
  Node result = Node::object();
  for (const auto& [name, part] : parts_) result.add(name, part);
  return result;
}

Fields operator+(Fields first, Fields second) {
  std::move(second.begin(), second.end(), std::back_inserter(first));
  return first;
}

void read_object(const Node& node, const Fields& fields, std::string_view noun) {
  if (!node.is(Kind::object)) {
    node.reject("expected " + std::string(noun) + ", an object in { }, not " + node.shown());
  }
  std::vector<const Member*> given(fields.size());
  for (const Member& member : node.members) {
    if (is_remark(member.key)) continue;
    const Member*& first = given[index_of(member, fields, noun)];
    if (first != nullptr) {
      member.reject("repeated key " + in_quotes(member.key) + "; " + in_quotes(first->key) +
                    " is already given on line " + std::to_string(first->position.line));
    }
    first = &member;
  }
  for (size_t index = 0; index < fields.size(); ++index) {
    const Field& field = fields[index];
    if (given[index] != nullptr && !given[index]->value.is(Kind::null)) {
      const Node& value = given[index]->value;
      try {
        field.slot.read(value);
      } catch (const json::Mistake& mistake) {
        if (!value.is_scalar()) throw;
        throw json::Mistake(mistake.position, in_quotes(field.key) + ": " + mistake.what());
      }
    } else if (field.need == Need::required) {
      node.reject(std::string(noun) + " needs the key " + in_quotes(field.key) + ". " +
                  std::string(field.help));
    }
  }
}

Node write_object(const Fields& fields) {
  Node result = Node::object();
  for (const Field& field : fields) {
    Node value = field.slot.write();
    if (!value.is(Kind::null)) result.add(field.key, std::move(value));
  }
  return result;
}

Node write_changes(const Fields& fields, const Fields& defaults) {
  Node result = Node::object();
  for (size_t index = 0; index < fields.size(); ++index) {
    Node value = fields[index].slot.write();
    if (fields[index].need == Need::optional) value = changes(value, defaults[index].slot.write());
    if (!value.is(Kind::null)) result.add(fields[index].key, std::move(value));
  }
  return result;
}

Node object_schema(const Fields& fields, Definitions& definitions) {
  Node properties = Node::object();
  Node required = Node::list();
  for (const Field& field : fields) {
    // First, because a list makes an item in order to describe it.
    const bool has_default = definitions.with_defaults && field.need != Need::required;
    const Node usual = has_default ? field.slot.write() : Node();
    Node schema = field.slot.schema(definitions).add("description", Node::string(field.help));
    if (has_default) schema.add("default", usual);
    properties.add(field.key, schema);
    if (!field.alias.empty()) {
      const Node same = Node::string("Another name for " + std::string(field.key) + ".");
      properties.add(field.alias, field.slot.schema(definitions).add("description", same));
    }
    if (field.need == Need::required) required.items.push_back(Node::string(field.key));
  }
  Node schema = of_type("object").add("properties", properties);
  if (!required.items.empty()) schema.add("required", required);
  return schema.add("patternProperties", Node::object().add("^(//|[$_]?comment$)", Node::object()))
      .add("additionalProperties", Node::boolean(false));
}

Node of_type(std::string_view type) { return Node::object().add("type", Node::string(type)); }

Node any_of(std::vector<Node> schemas) {
  return Node::object().add("anyOf", Node::list(std::move(schemas)));
}

}  // namespace sv::tools
