#include "sim/faults/rulebook.h"

#include <algorithm>

#include "sim/config/names.h"
#include "sim/faults/actions.h"
#include "sim/faults/impairments.h"
#include "sim/log/event_log.h"
#include "sim/log/lives.h"
#include "sim/os/error.h"
#include "sim/os/file_lock.h"

namespace sv::sim {
namespace {

void announce_change(Fabric& fabric) {
  ++fabric.header().rules_version;
  fabric.wake_all();
}

std::string_view kind_key(Point point) {
  switch (point) {
    case Point::call:
      return "verb";
    case Point::packet:
      return "kind";
    case Point::cm:
      return "message";
    default:
      return "queue";
  }
}

std::string_view failed_key(const RuleStatus& status) {
  const Match& match = status.rule.match;
  if (status.furthest == Condition::kind) return kind_key(status.rule.on);
  if (status.furthest == Condition::wr_id_or_length) {
    if (!match.wr_id) return "length";
    return match.min_length == 0 && match.max_length == UINT64_MAX ? "wr_id" : "wr_id and length";
  }
  static constexpr auto kKeys =
      std::to_array<std::string_view>({"", "device", "port", "peer", "process", "rank", "qp",
                                       "qp_type", "", "qp_state", "opcode", "signaled", "site"});
  return name_in(kKeys, status.furthest);
}

std::string describe_selector(const Selector& selector) {
  std::string text;
  if (selector.after != 0) text += concat(", after ", selector.after);
  if (selector.nth != 0) text += concat(", nth ", selector.nth);
  if (selector.every != 1) text += concat(", every ", selector.every);
  if (selector.probability < 1) text += ", its probability";
  return text.empty() ? "its \"times\"" : text.substr(2);
}

std::string label_of(const Fabric& fabric, uint32_t id) {
  for (const RuleRecord& record : rule_records(fabric)) {
    if (record.id == id) return sim::label_of(record.rule);
  }
  return "a rule since removed";
}

// A process that has closed its last device goes on counting when it opens another.
void count_earlier_qps(const Fabric& fabric, Party& party) {
  if (!party.qp_since_arming) return;
  size_t used = 0;
  for_each_life(fabric, 0, [&](const LifeRecord& life) {
    const bool has_ended =
        life.exited_at.load() != Time{} || os::call(SYS_kill, life.pid.load(), 0) == -ESRCH;
    if (life.qps_made == 0 || has_ended) return;
    if (used == party.earlier_qps.size()) {
      refuse(ENOSPC, "a rule can count QPs since its arming while ", used,
             " processes at most have made any");
    }
    party.earlier_qps[used++] = {life.order, life.qps_made};
  });
}

}  // namespace

std::vector<uint32_t> arm_rules(Fabric& fabric, std::span<const Rule> given) {
  std::vector<uint32_t> ids;
  if (given.empty()) return ids;
  std::vector<Rule> rules(given.begin(), given.end());
  for (Rule& rule : rules) {
    for (Party* party : {&rule.match.party, &rule.from, &rule.to})
      count_earlier_qps(fabric, *party);
  }
  const os::FileLock lock(fabric.folder() + "/rules.lock");
  const auto used = rule_records(fabric);
  std::vector<RuleRecord*> slots;
  for (RuleRecord& record : used) {
    if (record.id == 0 && record.holds == 0) slots.push_back(&record);
  }
  const size_t taken = used.size() - slots.size();
  if (taken + rules.size() > kMaxRules) {
    refuse(ENOSPC, "a fabric holds ", kMaxRules, " rules at most, and ", taken, " are armed");
  }
  const size_t total = std::max(used.size(), taken + rules.size());
  fabric.commit(used.data(), total * sizeof(RuleRecord));
  fabric.header().rule_slots_used = static_cast<uint32_t>(total);
  for (RuleRecord& record : rule_records(fabric).subspan(used.size())) slots.push_back(&record);

  for (const Rule& rule : rules) {
    RuleRecord& record = *slots.at(ids.size());
    record.renew(rule, fabric.now());
    record.id = ids.emplace_back(++fabric.header().rule_ids);
  }
  tend_impairments(fabric);
  announce_change(fabric);
  return ids;
}

bool remove_rule(Fabric& fabric, uint32_t id) {
  const os::FileLock lock(fabric.folder() + "/rules.lock");
  for (RuleRecord& record : rule_records(fabric)) {
    if (id == 0 || record.id != id) continue;
    const RuleHold hold(record, id);
    record.id = 0;
    end_impairment(fabric, hold);
    announce_change(fabric);
    return true;
  }
  return false;
}

std::vector<RuleStatus> list_rules(const Fabric& fabric) {
  std::vector<RuleStatus> rules;
  for (RuleRecord& record : rule_records(fabric)) {
    const RuleHold hold(record, record.id);
    if (!hold.is_armed()) continue;
    rules.push_back({hold.id(), record.rule, record.matched, record.fired, record.furthest});
    if (record.beaten_by != 0) rules.back().beaten_by = label_of(fabric, record.beaten_by);
  }
  std::ranges::sort(rules, {}, &RuleStatus::id);
  return rules;
}

std::string why_never_fired(const RuleStatus& status) {
  if (!status.beaten_by.empty()) {
    return concat("it was due, but ", status.beaten_by,
                  " comes before it and fired on the same match",
                  is_general(status.rule.action) ? R"(; add "also": true to have both)" : "");
  }
  if (status.matched != 0) {
    return concat("it matched ", counted(status.matched, "time"),
                  " in all, and was passed over by ", describe_selector(status.rule.selector));
  }
  static constexpr auto kEvents = std::to_array<std::string_view>(
      {"WR", "receive", "packet", "CQE", "call", "connection message", "process or QP"});
  const std::string_view event = name_in(kEvents, status.rule.on);
  if (status.furthest != Condition::on) {
    return concat("no ", event, " matched its \"", failed_key(status), "\"");
  }
  if (status.rule.on == Point::time) return "its time never came, or found nothing to act on";
  return concat("the device saw no ", event, " at all");
}

void count_firing(Fabric& fabric, const RuleHold& hold, Subject subject, uint64_t match_number) {
  RuleRecord& record = hold.record();
  ++record.fired;
  log_event(fabric, {.kind = EventKind::fault,
                     .code = static_cast<uint8_t>(record.rule.action),
                     .subject = subject,
                     .offset = hold.id(),
                     .wr_id = match_number});
}

std::string label_of(const Rule& rule) {
  if (!rule.name.empty()) return concat("rule \"", rule.name.view(), "\"");
  return rule.place.empty() ? "a rule" : concat("the rule at ", rule.place.view());
}

}  // namespace sv::sim
