#pragma once

#include <map>
#include <set>

#include "tools/trace/fields/field.h"
#include "tools/trace/format/context.h"
#include "tools/trace/step.h"

namespace sv::tools {

// The names that a scenario's steps have made so far, by what they name: "QP", "CQ" and so on.
struct Scope {
  const Context& context;
  std::map<std::string_view, std::set<std::string>> names;
};

Slot steps_slot(std::vector<Step>& steps, Scope& scope);

// The keys of one kind of step, apart from "do" and "errno".
Fields step_fields(step::Action& action, Scope& scope);

}  // namespace sv::tools
