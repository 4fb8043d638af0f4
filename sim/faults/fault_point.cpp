#include "sim/faults/fault_point.h"

#include "sim/faults/actions.h"
#include "sim/faults/rulebook.h"
#include "sim/log/sites.h"
#include "sim/log/stack.h"
#include "sim/os/hash.h"
#include "sim/process/process.h"

namespace sv::sim {
namespace {

template <size_t Size>
bool allows(const std::bitset<Size>& set, size_t value) {
  return set.none() || (value < Size && set[value]);
}

uint32_t sort_of(const Occasion& occasion) {
  return occasion.kind | (occasion.opcode ? static_cast<uint32_t>(*occasion.opcode) + 1 : 0) << 8 |
         (occasion.signaled ? static_cast<uint32_t>(*occasion.signaled) + 1 : 0) << 16 |
         (occasion.qp_state ? static_cast<uint32_t>(*occasion.qp_state) + 1 : 0) << 24;
}

void note_progress(const ArmedRule& rule, Condition reached) {
  if (rule.record->furthest.load(std::memory_order_relaxed) >= reached) return;
  if (const RuleHold hold = rule.hold(); hold.is_armed()) rule.record->furthest = reached;
}

bool needs_acknowledgements(const Rule& rule) {
  return (rule.on == Point::wr || rule.on == Point::packet) && rule.action == Action::fail &&
         rule.status >= IBV_WC_REM_INV_REQ_ERR && rule.status <= IBV_WC_RNR_RETRY_EXC_ERR;
}

bool has_caller(Point point) { return point == Point::call || point == Point::wr; }

constexpr int kIdShift = 40;

// Two words a rule: its id above its matches, then its firings. Empty if there is no room.
std::span<std::atomic<uint64_t>> shared_tally(RuleSet& rules, uint32_t id,
                                              std::span<std::atomic<uint64_t>> shared) {
  for (size_t word = 0; word + 1 < shared.size(); word += 2) {
    if (shared[word] >> kIdShift == id) return shared.subspan(word, 2);
  }
  for (size_t word = 0; word + 1 < shared.size(); word += 2) {
    if (rules.is_armed(static_cast<uint32_t>(shared[word] >> kIdShift))) continue;
    shared[word] = shared[word + 1] = 0;
    return shared.subspan(word, 2);
  }
  return {};
}

}  // namespace

Condition FaultPoint::first_mismatch(const Rule& rule, const Occasion& occasion) const {
  const Match& match = rule.match;
  if (const Condition failed = sim::first_mismatch(match.party, party_);
      failed != Condition::qp_type) {
    return failed;
  }
  const bool is_reliable = party_.qp_type != IBV_QPT_UD && party_.qp_type != IBV_QPT_UC;
  if (!allows(match.qp_types, party_.qp_type) || (needs_acknowledgements(rule) && !is_reliable)) {
    return Condition::qp_type;
  }
  if ((point_ == Point::call && !allows(match.verbs, occasion.kind)) ||
      (point_ == Point::packet && !allows(match.packet_kinds, occasion.kind)) ||
      (point_ == Point::packet && rule.action == Action::fail &&
       static_cast<PacketKind>(occasion.kind) != PacketKind::data) ||
      (point_ == Point::cm && !allows(match.cm_messages, occasion.kind)) ||
      (point_ == Point::cqe && match.queue && *match.queue != static_cast<Queue>(occasion.kind))) {
    return Condition::kind;
  }
  if (!allows(match.qp_states, occasion.qp_state.value_or(IBV_QPS_UNKNOWN))) {
    return Condition::qp_state;
  }
  if (!allows(match.opcodes, occasion.opcode ? static_cast<size_t>(*occasion.opcode) : SIZE_MAX)) {
    return Condition::opcode;
  }
  if (match.signaled && match.signaled != occasion.signaled) return Condition::signaled;
  return match.site.empty() ? Condition::wr_id_or_length : Condition::site;
}

const FaultPoint::Candidates& FaultPoint::candidates_for(const Occasion& occasion) {
  const uint32_t version = process_.fabric().header().rules_version;
  if (std::exchange(version_, version) != version) candidates_.clear();
  const uint32_t sort = sort_of(occasion);
  for (const Candidates& known : candidates_) {
    if (known.sort == sort) return known;
  }
  return candidates_.emplace_back(select(occasion, true));
}

FaultPoint::Candidates FaultPoint::select(const Occasion& occasion, bool happens) const {
  Candidates found{.sort = sort_of(occasion)};
  for (const Firing& rule : process_.rules().at(point_)) {
    const Match& match = rule->match;
    if (match.direction != direction_) continue;
    const Condition reached = first_mismatch(*rule, occasion);
    if (happens) note_progress(*rule, reached);
    if (reached < Condition::site) continue;
    found.rules.push_back(rule);
    found.hull.widen({match.min_length, match.max_length, match.wr_id.value_or(0),
                      match.wr_id.value_or(UINT64_MAX)});
  }
  return found;
}

Firing FaultPoint::decide(const Occasion& occasion, std::span<std::atomic<uint64_t>> shared) {
  Fabric& fabric = process_.fabric();
  if (fabric.records(Recording::sites) && direction_ == Direction::out && point_ != Point::packet &&
      point_ != Point::cqe) {
    const bool by_opcode = point_ == Point::wr || point_ == Point::recv;
    record_site(
        fabric,
        {.point = static_cast<uint8_t>(point_),
         .what = by_opcode ? static_cast<uint8_t>(occasion.opcode.value_or(hw::Opcode{}))
                           : occasion.kind,
         .qp_type = party_.qp_type,
         .tears_down = occasion.qp_state == IBV_QPS_ERR || occasion.qp_state == IBV_QPS_RESET,
         .subject = {party_.process, party_.qp},
         .program = party_.program,
         .frame = has_caller(point_) ? calling_site(fabric) : Frame{}});
    if (point_ == Point::wr) note_demand(fabric, &Limits::max_msg_size, occasion.length);
    if (point_ == Point::call) note_call(fabric, static_cast<Verb>(occasion.kind));
  }
  const Candidates& candidates = candidates_for(occasion);
  if (!candidates.hull.holds(occasion.length, occasion.wr_id.value_or(0))) return nullptr;
  Firing winner;
  std::string site;
  for (const Firing& rule : candidates.rules) {
    const Match& match = rule->match;
    if (!match.site.empty()) {
      if (site.empty()) site = site_name(fabric, calling_site(fabric));
      if (site != match.site.view()) continue;
      note_progress(*rule, Condition::wr_id_or_length);
    }
    if ((match.wr_id && match.wr_id != occasion.wr_id) || occasion.length < match.min_length ||
        occasion.length > match.max_length) {
      continue;
    }
    note_progress(*rule, Condition::selector);
    if (!selects(*rule, rule->also ? nullptr : winner.get(), shared)) continue;
    if (rule->also) {
      perform_also(process_, rule, party_);
    } else {
      winner = rule;
    }
  }
  return winner;
}

// Finds where the rule's counts are kept.
bool FaultPoint::selects(const ArmedRule& rule, const ArmedRule* winner,
                         std::span<std::atomic<uint64_t>> shared) {
  const RuleHold hold = rule.hold();
  if (!hold.is_armed()) return false;
  const uint64_t matched_before = rule.record->matched++;
  if (rule.selector.per_run) {
    Tally whole_run{matched_before, rule.record->fired};
    return selects(rule, winner, whole_run);
  }
  if (point_ == Point::call || point_ == Point::cm) {
    return process_.rules().with_tally(rule.id,
                                       [&](Tally& tally) { return selects(rule, winner, tally); });
  }
  const auto words = shared_tally(process_.rules(), rule.id, shared);
  if (words.empty()) return selects(rule, winner, tallies_[rule.id]);
  Tally tally{words[0] & ((uint64_t{1} << kIdShift) - 1), words[1]};
  const bool fires = selects(rule, winner, tally);
  words[0] = uint64_t{rule.id} << kIdShift | tally.matched;
  words[1] = tally.fired;
  return fires;
}

bool FaultPoint::selects(const ArmedRule& rule, const ArmedRule* winner, Tally& tally) const {
  const Selector& selector = rule.selector;
  const uint64_t number = ++tally.matched;
  if (number <= selector.after || tally.fired >= selector.times) return false;
  const uint64_t place = number - selector.after;
  if (selector.nth != 0 && place != selector.nth) return false;
  if (selector.every > 1 && place % selector.every != 0) return false;
  // Nothing here depends on timing, so each stream meets the same decisions in every run.
  Fabric& fabric = process_.fabric();
  const uint64_t stream = selector.per_run ? 0 : mix(party_.qp, stream_);
  if (fraction(mix(fabric.config().seed, rule.id, stream, number)) >= selector.probability) {
    return false;
  }
  if (winner != nullptr) {
    rule.record->beaten_by = winner->id;
    return false;
  }
  if (selector.per_run && rule.record->claimed++ >= selector.times) return false;
  ++tally.fired;
  rule.record->touched.add(party_.port);
  count_firing(fabric, rule.hold(), {party_.process, party_.qp}, number);
  return true;
}

}  // namespace sv::sim
