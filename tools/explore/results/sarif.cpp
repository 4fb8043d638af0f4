#include <array>
#include <cstdio>
#include <set>

#include "tools/explore/results/formats.h"
#include "tools/explore/results/summary.h"
#include "tools/report/formats/text.h"
#include "tools/trace/json/node.h"

namespace sv::tools {
namespace {

using json::Node;

Node object(std::initializer_list<std::pair<std::string_view, Node>> members) {
  Node node = Node::object();
  for (const auto& [key, value] : members) node.add(key, value);
  return node;
}

// Braces mark a placeholder in a message, unless they are doubled.
Node message(const std::string& text) {
  std::string plain;
  for (const char character : text)
    plain.append(character == '{' || character == '}' ? 2 : 1, character);
  return object({{"text", Node::string(plain)}});
}

std::string uri_of(const std::string& path) {
  std::string uri = path.starts_with('/') ? "file://" : "";
  for (const unsigned char byte : path) {
    const bool is_plain =
        std::isalnum(byte) != 0 ||
        std::string_view("/-._~").find(static_cast<char>(byte)) != std::string::npos;
    std::array<char, 4> text{};
    std::snprintf(text.data(), text.size(), is_plain ? "%c" : "%%%02X", byte);
    uri += text.data();
  }
  return uri;
}

Node location_of(const StackFrame& frame) {
  const std::string& file = frame.line != 0 ? frame.file : frame.module;
  Node place = object({{"artifactLocation", object({{"uri", Node::string(uri_of(file))}})}});
  if (frame.line != 0) place.add("region", object({{"startLine", Node::integer(frame.line)}}));
  return object({{"physicalLocation", place}, {"message", message(describe(frame))}});
}

Node result_of(const BugRecord& bug, const std::string& folder) {
  Node result =
      object({{"ruleId", Node::string(bug.kind)},
              {"level", Node::string("error")},
              {"message", message(bug.summary + " when " + bug.when +
                                  ". To repeat it: " + repeat_line(bug, folder))},
              {"partialFingerprints", object({{"shadowverbsBug/v1", Node::string(bug.id)}})}});
  if (bug.place.module.empty()) return result;
  Node frames = Node::list();
  for (const StackFrame& frame : bug.stack)
    frames.items.push_back(object({{"location", location_of(frame)}}));
  return result.add("locations", Node::list({location_of(bug.place)}))
      .add("stacks", Node::list({object({{"frames", frames}})}));
}

}  // namespace

std::string sarif_json(const Search& search, const std::string& folder) {
  Node rules = Node::list();
  Node results = Node::list();
  std::set<std::string> kinds;
  for (const BugRecord& bug : search.bugs) {
    if (kinds.insert(bug.kind).second)
      rules.items.push_back(object({{"id", Node::string(bug.kind)}}));
    results.items.push_back(result_of(bug, folder));
  }
  const Node driver = object({{"name", Node::string("shadowverbs")},
                              {"version", Node::string(search.release)},
                              {"rules", rules}});
  return json::indented(object(
      {{"$schema", Node::string("https://json.schemastore.org/sarif-2.1.0.json")},
       {"version", Node::string("2.1.0")},
       {"runs",
        Node::list({object({{"tool", object({{"driver", driver}})}, {"results", results}})})}}));
}

}  // namespace sv::tools
