#include "tools/report/formats/json.h"

#include <charconv>

#include "sim/os/text.h"
#include "tools/cli/error.h"
#include "tools/trace/json/node.h"

namespace sv::tools {
namespace {

using json::Node;

constexpr std::string_view kFormat = "shadowverbs-report";

// Each record names its keys once, for both writing and reading. A key is its member's name.
#define KEY(name) visit(#name, record.name)
// clang-format off
void keys(StackFrame& record, auto visit) {
  KEY(module); KEY(offset); KEY(function); KEY(file); KEY(line);
}
void keys(RelatedPlace& record, auto visit) { KEY(label); KEY(frame); }
void keys(Who& record, auto visit) { KEY(process); KEY(program); KEY(qp); }
void keys(Remark& record, auto visit) {
  KEY(kind); KEY(id); KEY(text); KEY(fix); KEY(injected); KEY(suppressed); KEY(who); KEY(count);
  KEY(time_ns); KEY(stack); KEY(related);
}
void keys(Rung& record, auto visit) {
  KEY(time_ns); KEY(side); KEY(kind); KEY(text); KEY(failed); KEY(repeats);
}
void keys(Ladder& record, auto visit) { KEY(title); KEY(sides); KEY(rungs); }
void keys(DepthSample& record, auto visit) {
  KEY(time_ns); KEY(low); KEY(high); KEY(last); KEY(after_gap);
}
void keys(DepthSeries& record, auto visit) { KEY(who); KEY(queue); KEY(peak); KEY(samples); }
void keys(RuleAccount& record, auto visit) {
  KEY(id); KEY(label); KEY(text); KEY(matched); KEY(fired);
}
void keys(Decision& record, auto visit) {
  KEY(rule); KEY(action); KEY(process); KEY(qp); KEY(match);
}
void keys(SiteAccount& record, auto visit) {
  KEY(on); KEY(what); KEY(qp_type); KEY(program); KEY(site); KEY(frame); KEY(count);
}
void keys(Report& record, auto visit) {
  KEY(release); KEY(command); KEY(repeat); KEY(verdict); KEY(cause); KEY(status); KEY(seed);
  KEY(schedule); KEY(duration_ns); KEY(problems); KEY(findings); KEY(explanations); KEY(waits);
  KEY(rules); KEY(decisions); KEY(sites); KEY(events_total); KEY(events_kept); KEY(left_out);
  KEY(ladders); KEY(depths);
}
// clang-format on
#undef KEY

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
    keys(value, [&](const char* key, auto& member) { record.add(key, to_node(member)); });
    return record;
  }
}

void require(const Node& node, bool holds, const char* wanted) {
  if (!holds) node.reject(sim::concat("expected ", wanted, ", not ", node.shown()));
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
    keys(value, [&](const char* key, auto& member) {
      if (const json::Member* found = node.find(key)) from_node(found->value, member);
    });
  }
}

void check_version(const Node& root) {
  const json::Member* const format = root.find("format");
  const json::Member* const version = root.find("version");
  if (format == nullptr || format->value.text != kFormat || version == nullptr) {
    root.reject("this is not a report of shadowverbs");
  }
  uint64_t number = 0;
  from_node(version->value, number);
  if (number == 0 || number > kReportVersion) {
    version->reject(sim::concat("this report has version ", number,
                                ", and this release reads versions up to ", kReportVersion));
  }
}

}  // namespace

std::string report_json(const Report& report) {
  Node root = Node::object();
  root.add("format", Node::string(kFormat));
  root.add("version", Node::integer(kReportVersion));
  Report copy = report;
  return json::indented(to_node(copy, root));
}

Report parse_report(std::string_view text, const std::string& source) {
  try {
    const Node root = json::parse(text);
    check_version(root);
    Report report;
    from_node(root, report);
    return report;
  } catch (const json::Mistake& mistake) {
    throw Error(sim::concat(source, ":", mistake.position.line, ":", mistake.position.column, ": ",
                            mistake.what()));
  }
}

}  // namespace sv::tools
