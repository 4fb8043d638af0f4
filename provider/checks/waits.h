// Sleeping on a completion channel that owes no event, or none for what is already there.
#pragma once

#include <functional>
#include <vector>

#include "sim/fabric/contexts.h"
#include "sim/log/checks.h"
#include "sim/process/process.h"

namespace sv::provider {

struct ArmingHistory {
  uint32_t cq;  // its ordinal
  bool owes_event;
  bool has_missed_completions;
};

// Of one CQ. It goes by counts, since the CQ's own state runs ahead of its channel.
class ArmingWatch {
 public:
  explicit ArmingWatch(const sim::CqContext& cq) : cq_(cq) {}

  void note_arming(bool is_new, bool holds_completions) {
    if (is_new) ++armings_;
    if (is_new) missed_ = holds_completions;
  }
  void note_poll(bool holds_completions) { missed_ = holds_completions; }

  // They were there before the arming, which therefore does not concern them.
  bool has_missed_completions() const { return missed_.load(std::memory_order_relaxed); }
  ArmingHistory history(uint32_t delivered) const {
    return {cq_.ordinal, armings_ != delivered, missed_ && sim::is_armed(cq_.arming)};
  }

 private:
  const sim::CqContext& cq_;
  std::atomic<uint32_t> armings_ = 0;
  std::atomic<bool> missed_ = false;
};

struct WaitMistake {
  sim::Check check;
  std::string text;
};

std::optional<WaitMistake> find_wait_mistake(const std::vector<ArmingHistory>& histories,
                                             std::string_view call = "ibv_get_cq_event",
                                             bool can_wake_otherwise = false);

// Lasts for one read of a channel. `histories` is that of each of its CQs.
class WaitWatch {
 public:
  using Histories = std::function<std::vector<ArmingHistory>()>;

  WaitWatch(sim::Process& process, int descriptor, Histories histories);

 private:
  std::shared_ptr<std::function<void()>> second_look_;
};

}  // namespace sv::provider
