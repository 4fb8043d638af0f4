#include "sim/process/rule_set.h"

namespace sv::sim {

std::vector<Firing> RuleSet::at(Point point) {
  refresh();
  const std::lock_guard lock(mutex_);
  std::vector<Firing> found;
  for (const auto& [id, rule] : rules_) {
    if (rule->on == point) found.push_back(rule);
  }
  return found;
}

bool RuleSet::is_armed(uint32_t id) {
  refresh();
  const std::lock_guard lock(mutex_);
  return rules_.contains(id);
}

void RuleSet::refresh() {
  const std::lock_guard lock(mutex_);
  const uint32_t version = fabric_.header().rules_version;
  if (version == version_) return;
  std::map<uint32_t, Firing> rules;
  uint64_t points = 0;
  uint64_t verbs = 0;
  for (RuleRecord& record : rule_records(fabric_)) {
    const uint32_t id = record.id;
    const RuleHold hold(record, id);
    if (!hold.is_armed()) continue;
    const auto known = rules_.find(id);
    const Firing rule = known != rules_.end()
                            ? known->second
                            : std::make_shared<ArmedRule>(ArmedRule{record.rule, id, &record});
    rules[id] = rule;
    points |= uint64_t{1} << static_cast<uint32_t>(rule->on) % kPointCount;
    for (size_t verb = 0; verb < kVerbNames.size() && rule->on == Point::call; ++verb) {
      if (rule->match.verbs.none() || rule->match.verbs[verb]) verbs |= uint64_t{1} << verb % 64;
    }
    // Its point is skipped for the other verbs, so none will say that they were seen.
    Condition unseen = Condition::on;
    if (rule->on == Point::call) record.furthest.compare_exchange_strong(unseen, Condition::kind);
  }
  rules_ = std::move(rules);
  points_ = points;
  verbs_ = verbs;
  version_ = version;
}

}  // namespace sv::sim
