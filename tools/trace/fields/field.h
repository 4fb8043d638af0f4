// A table of fields binds the keys of a JSON object to the members of a struct. One table serves
// to read the object, to write it and to make its schema, so the three cannot disagree.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "tools/trace/json/node.h"

namespace sv::tools {

// The named parts of a schema.
class Definitions {
 public:
  // A reference to the part, which is made when it is first asked for. Parts may be recursive.
  json::Node refer(std::string_view name, const std::function<json::Node()>& make);
  json::Node all() const;

  // For the reference. An editor would offer them where they mean nothing.
  bool with_defaults = false;

 private:
  std::map<std::string, json::Node> parts_;
};

// It refers to its member, and so must not outlive the struct.
struct Slot {
  std::function<void(const json::Node&)> read;
  std::function<json::Node()> write;  // null: there is nothing to say
  std::function<json::Node(Definitions&)> schema;
};

enum class Need : uint8_t { optional, required };

struct Field {
  std::string_view key;
  Slot slot;
  std::string_view help;
  Need need = Need::optional;
  std::string_view alias;
};

using Fields = std::vector<Field>;

Fields operator+(Fields first, Fields second);

// Reads in the table's order, so a slot may depend on those before it. `noun` is like "a rule".
void read_object(const json::Node& node, const Fields& fields, std::string_view noun);

json::Node write_object(const Fields& fields);

// Leaves out the optional fields that are as in `defaults`, a table of the same shape.
json::Node write_changes(const Fields& fields, const Fields& defaults);

json::Node object_schema(const Fields& fields, Definitions& definitions);

// A schema that names only a type.
json::Node of_type(std::string_view type);

json::Node any_of(std::vector<json::Node> schemas);

}  // namespace sv::tools
