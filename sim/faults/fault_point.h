// A place at which rules can fire, for one party.
#pragma once

#include <optional>
#include <span>

#include "sim/faults/impairments.h"
#include "sim/process/rule_set.h"

namespace sv::sim {

class Process;

// What is passing the point.
struct Occasion {
  uint8_t kind = 0;  // a Verb, PacketKind, CmMessage or Queue, by the point
  std::optional<hw::Opcode> opcode;
  std::optional<bool> signaled;
  std::optional<uint64_t> wr_id;
  uint64_t length = 0;
  std::optional<ibv_qp_state> qp_state;  // that ibv_modify_qp asks for
};

// Spans what some rules ask of length and wr_id, so that one test turns most occasions away.
struct Hull {
  uint64_t least_length = UINT64_MAX;
  uint64_t most_length = 0;
  uint64_t least_wr_id = UINT64_MAX;
  uint64_t most_wr_id = 0;

  void widen(const Hull& other) {
    *this = {std::min(least_length, other.least_length), std::max(most_length, other.most_length),
             std::min(least_wr_id, other.least_wr_id), std::max(most_wr_id, other.most_wr_id)};
  }
  bool holds(uint64_t length, uint64_t wr_id) const {
    return length >= least_length && length <= most_length && wr_id >= least_wr_id &&
           wr_id <= most_wr_id;
  }
};

// Not thread-safe. It sorts the rules once for each sort of occasion, so those that cannot match
// cost nothing; making one for a single use is fine off the data path.
class FaultPoint {
 public:
  // `stream` tells apart points whose decisions would otherwise run alike.
  FaultPoint(Process& process, Point point, const Identity& party,
             Direction direction = Direction::out, uint32_t stream = 0)
      : process_(process), point_(point), party_(party), direction_(direction), stream_(stream) {}

  // The rule that fires, if any. Ask RuleSet::watches() first. An action from qp_error on is then
  // for perform() in actions.h. `shared` holds the counts where several processes pass the point.
  Firing decide(const Occasion& occasion, std::span<std::atomic<uint64_t>> shared = {});

  // What could fire on such an occasion. With `happens` false it may never come about, and does not
  // count towards saying why a rule never fired.
  Hull reach(const Occasion& occasion, bool happens) const {
    return select(occasion, happens).hull;
  }

  const Identity& party() const { return party_; }

 private:
  struct Candidates {
    uint32_t sort;
    std::vector<Firing> rules;
    Hull hull;
  };

  Candidates select(const Occasion& occasion, bool happens) const;
  const Candidates& candidates_for(const Occasion& occasion);
  Condition first_mismatch(const Rule& rule, const Occasion& occasion) const;
  bool selects(const ArmedRule& rule, const ArmedRule* winner,
               std::span<std::atomic<uint64_t>> shared);
  bool selects(const ArmedRule& rule, const ArmedRule* winner, Tally& tally) const;

  Process& process_;
  const Point point_;
  const Identity party_;
  const Direction direction_;
  const uint32_t stream_;
  uint32_t version_ = 0;
  std::vector<Candidates> candidates_;
  std::map<uint32_t, Tally> tallies_;
};

}  // namespace sv::sim
