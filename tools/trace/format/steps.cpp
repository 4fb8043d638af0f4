// Reading a step: its kind, and what its keys cannot say alone.
#include "tools/trace/format/steps.h"

#include <array>

#include "tools/trace/fields/slots.h"
#include "tools/trace/format/rules.h"

namespace sv::tools {
namespace {

using json::Node;

constexpr size_t kMaxSteps = 100000;
constexpr size_t kKinds = std::variant_size_v<step::Action>;

// In the order of step::Action.
constexpr auto kKindNames =
    std::to_array<std::string_view>({"reg_mr",        "alloc_mw",         "create_cq",
                                     "create_srq",    "create_qp",        "connect",
                                     "pair",          "modify_qp",        "destroy",
                                     "post_send",     "post_recv",        "poll",
                                     "req_notify",    "expect_cq_events", "expect_async_events",
                                     "expect_state",  "expect_port",      "write",
                                     "expect_memory", "expect_counter",   "advance",
                                     "add_fault",     "remove_fault",     "repeat"});
static_assert(kKindNames.size() == kKinds);

const Vocabulary& kinds() {
  static const Vocabulary vocabulary{"step", numbered(kKindNames)};
  return vocabulary;
}

template <size_t Index = 0>
step::Action action_of_kind(size_t kind) {
  if constexpr (Index + 1 < kKinds) {
    if (kind != Index) return action_of_kind<Index + 1>(kind);
  }
  return step::Action(std::in_place_index<Index>);
}

template <class... Kinds>
bool is_one_of(const Step& step) {
  return (std::holds_alternative<Kinds>(step.action) || ...);
}

Fields fields_of(Step& step, Scope& scope) {
  using namespace step;
  const Node kind = Node::string(kKindNames.at(step.action.index()));
  const Slot kind_slot{[](const Node&) {}, [=] { return Node(kind); },
                       [=](Definitions&) { return of_type("string"); }};
  Fields fields = Fields{{"do", kind_slot, "The kind of step.", Need::required}} +
                  step_fields(step.action, scope);
  if (is_one_of<RegMr, AllocMw, CreateCq, CreateSrq, CreateQp, Connect, ModifyQp, Destroy, PostSend,
                PostRecv, ReqNotify>(step)) {
    fields.push_back(
        {"errno", slot::error_number(step.error_number), "What the call must fail with."});
  }
  return fields;
}

void need_one_of(const Node& node, const std::vector<std::string_view>& keys) {
  size_t given = 0;
  for (const std::string_view key : keys) given += node.find(key) != nullptr ? 1 : 0;
  if (given != 1) node.reject("this step needs exactly one of the keys " + one_of(keys));
}

void declare_qp(const std::string& name, const step::QpShape& shape, Scope& scope) {
  scope.names["QP"].insert(name);
  scope.names["region"].insert(name);
  if (shape.send_cq.empty()) scope.names["CQ"].insert(name + ".send");
  if (shape.recv_cq.empty()) scope.names["CQ"].insert(name + ".recv");
}

// Makes the step's objects known to later ones, and checks its keys against one another.
void settle(const Node& node, const Step& step, Scope& scope) {
  const step::Action* action = &step.action;
  if (const auto* qp = std::get_if<step::CreateQp>(action)) declare_qp(qp->name, qp->shape, scope);
  if (const auto* srq = std::get_if<step::CreateSrq>(action))
    scope.names["region"].insert(srq->name);
  if (const auto* added = std::get_if<step::AddFault>(action); added && !added->rule.name.empty()) {
    scope.names["rule"].emplace(added->rule.name.view());
  }
  if (const auto* pair = std::get_if<step::Pair>(action)) {
    if (pair->qps.size() != 2 || pair->qps[0] == pair->qps[1] || pair->devices.size() != 2) {
      node.reject("a pair needs two different names in \"qps\", and two \"devices\" if any");
    }
    for (const std::string& name : pair->qps) declare_qp(name, pair->shape, scope);
  }
  if (is_one_of<step::Destroy>(step)) need_one_of(node, {"qp", "cq", "srq", "mr"});
  if (is_one_of<step::PostRecv>(step)) need_one_of(node, {"qp", "srq"});
  if (is_one_of<step::Write>(step)) need_one_of(node, {"byte", "value", "from"});
  if (const json::Member* bad_wr = node.find("bad_wr"); bad_wr && step.error_number == 0) {
    bad_wr->reject("\"bad_wr\" needs the key \"errno\"");
  }
}

void read_step(const Node& node, Step& step, Scope& scope) {
  const json::Member* kind = node.find("do");
  if (kind == nullptr)
    node.reject("a step is an object with the key \"do\": " + one_of(kinds().names()));
  step.action = action_of_kind(kinds().read(kind->value));
  step.place = scope.context.place_of(node);
  read_object(node, fields_of(step, scope),
              "a step " + json::in_quotes(kKindNames.at(step.action.index())));
  settle(node, step, scope);
}

Node write_step(Step& step, Scope& scope) {
  Step defaults{action_of_kind(step.action.index())};
  return write_changes(fields_of(step, scope), fields_of(defaults, scope));
}

Node step_schema(Scope& scope, Definitions& parts) {
  const auto with_kind = [](Node kind) {
    return of_type("object")
        .add("required", Node::list({Node::string("do")}))
        .add("properties", Node::object().add("do", std::move(kind)));
  };
  Node cases = Node::list();
  for (size_t kind = 0; kind < kKinds; ++kind) {
    Step step{action_of_kind(kind)};
    const Node is_kind = Node::object().add("const", Node::string(kKindNames.at(kind)));
    cases.items.push_back(Node::object()
                              .add("if", with_kind(is_kind))
                              .add("then", object_schema(fields_of(step, scope), parts)));
  }
  return with_kind(kinds().schema()).add("allOf", cases);
}

}  // namespace

Slot steps_slot(std::vector<Step>& steps, Scope& scope) {
  return slot::list(steps, kMaxSteps, "steps", [&scope](Step& step) {
    return Slot{[&](const Node& node) { read_step(node, step, scope); },
                [&] { return write_step(step, scope); },
                [&](Definitions& parts) { return step_schema(scope, parts); }};
  });
}

}  // namespace sv::tools
