#include "tools/report/formats/records.h"

namespace sv::tools::records {

bool says_nothing(const Node& node) {
  if (node.is_scalar()) {
    return node.is(Node::Kind::string) ? node.text.empty()
                                       : node.text == "0" || node.text == "false";
  }
  return node.items.empty() &&
         std::ranges::all_of(node.members, says_nothing, &json::Member::value);
}

void require(const Node& node, bool holds, const char* wanted) {
  if (!holds) node.reject(sim::concat("expected ", wanted, ", not ", node.shown()));
}

Node heading(const RecordFormat& format) {
  Node root = Node::object();
  root.add("format", Node::string(sim::concat("shadowverbs-", format.noun)));
  return root.add("version", Node::integer(format.version));
}

void check_heading(const Node& root, const RecordFormat& format) {
  const json::Member* const name = root.find("format");
  const json::Member* const version = root.find("version");
  if (name == nullptr || name->value.text != sim::concat("shadowverbs-", format.noun) ||
      version == nullptr) {
    root.reject(sim::concat("this is not a ", format.noun, " of shadowverbs"));
  }
  uint64_t number = 0;
  from_node(version->value, number);
  if (number == 0 || number > format.version) {
    version->reject(sim::concat("this ", format.noun, " has version ", number,
                                ", and this release reads versions up to ", format.version));
  }
}

}  // namespace sv::tools::records
