// This process's copy of the rules, made anew when they change.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "sim/fabric/fabric.h"

namespace sv::sim {

struct ArmedRule : Rule {
  uint32_t id;
  RuleRecord* record;

  RuleHold hold() const { return {*record, id}; }
};

using Firing = std::shared_ptr<const ArmedRule>;

// How often a rule has matched and fired, for one QP or process.
struct Tally {
  uint64_t matched = 0;
  uint64_t fired = 0;
};

class RuleSet {
 public:
  explicit RuleSet(Fabric& fabric) : fabric_(fabric) {}

  // Whether a FaultPoint need be asked at all.
  bool watches(Point point) { return has(points_, static_cast<uint32_t>(point)); }
  bool watches(Verb verb) { return has(verbs_, static_cast<uint32_t>(verb) % 64); }

  bool is_armed(uint32_t id);

  // In order of arming.
  std::vector<Firing> at(Point point);

  // Calls and connection messages are counted for the whole process.
  template <class Use>
  auto with_tally(uint32_t rule_id, Use use) {
    const std::lock_guard lock(mutex_);
    return use(tallies_[rule_id]);
  }

 private:
  bool has(const std::atomic<uint64_t>& set, uint32_t bit) {
    if (fabric_.is_plain()) [[likely]]
      return false;
    if (fabric_.records(Recording::sites)) return true;
    if (version_.load(std::memory_order_acquire) != fabric_.header().rules_version) refresh();
    return (set.load(std::memory_order_relaxed) >> bit & 1) != 0;
  }
  void refresh();

  Fabric& fabric_;
  std::atomic<uint32_t> version_ = 0;
  std::atomic<uint64_t> points_ = 0;
  std::atomic<uint64_t> verbs_ = 0;
  std::mutex mutex_;
  std::map<uint32_t, Firing> rules_;  // by id
  std::map<uint32_t, Tally> tallies_;
};

}  // namespace sv::sim
