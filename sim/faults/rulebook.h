// The rules of a fabric. Any process may arm or remove one while others run.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "sim/fabric/fabric.h"

namespace sv::sim {

// Gives their ids. A port, path or device that a rule cuts at time 0 is cut when this returns.
// Throws ENOSPC, arming none, if there would be more than kMaxRules.
std::vector<uint32_t> arm_rules(Fabric& fabric, std::span<const Rule> given);

// Also ends what the rule has cut. False if there is no such rule.
bool remove_rule(Fabric& fabric, uint32_t id);

struct RuleStatus {
  uint32_t id;
  Rule rule;
  uint64_t matched;
  uint64_t fired;
  Condition furthest;
  std::string beaten_by;  // the label of the rule that last fired in its place
};

// In order of arming.
std::vector<RuleStatus> list_rules(const Fabric& fabric);

// Names the condition that never matched, or the rule that fired in its place.
std::string why_never_fired(const RuleStatus& status);

// Its name, or else its place.
std::string label_of(const Rule& rule);

void count_firing(Fabric& fabric, const RuleHold& hold, Subject subject, uint64_t match_number);

}  // namespace sv::sim
