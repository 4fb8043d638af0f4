#pragma once

#include "sim/config/rule.h"
#include "tools/trace/fields/field.h"
#include "tools/trace/format/context.h"

namespace sv::tools {

Slot rule_slot(sim::Rule& rule, const Context& context);

// Rejects a rule that can never fire, or that has a key which would be ignored.
void check_rule(const json::Node& node, const sim::Rule& rule, const sim::FabricConfig& config);

bool is_possible(sim::Action action, sim::Point point);

// Whether a key of a rule, or of its `match`, means anything at its point and for its action.
bool key_applies(std::string_view key, const sim::Rule& rule);

// Whether it is a `cm` rule that resolving or joining, which have no peer, cannot serve.
bool needs_a_message(const sim::Rule& rule);

}  // namespace sv::tools
