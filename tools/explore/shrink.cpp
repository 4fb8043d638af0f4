#include "tools/explore/shrink.h"

#include <algorithm>

#include "sim/config/freedoms.h"
#include "sim/config/opcodes.h"

namespace sv::tools {
namespace {

constexpr uint64_t kMostGuesses = 4;

size_t first_set(const auto& bits) {
  size_t index = 0;
  while (index + 1 < bits.size() && !bits[index]) ++index;
  return index;
}

// The one verb or opcode that a planned rule with a site names.
std::string_view target_of(const sim::Rule& rule) {
  if (rule.on == sim::Point::call) return sim::kVerbNames[first_set(rule.match.verbs)];
  return sim::info(static_cast<hw::Opcode>(first_set(rule.match.opcodes))).name;
}

class Shrinker {
 public:
  Shrinker(Trial trial, const Trace& base, const std::function<bool(const Trial&)>& repeats)
      : trial_(std::move(trial)), base_(base), repeats_(repeats) {}

  Trial take() { return std::move(trial_); }

  void simplify_schedule() {
    if (trial_.trace.config.schedule != sim::Schedule::random) return;
    attempt([&](Trace& trace) {
      trace.config.schedule = sim::Schedule::lazy;
      trace.config.seed = base_.config.seed;
    });
  }

  void restore_habits() {
    const auto restore = [&](auto habit) {
      attempt([&](Trace& trace) {
        for (size_t index = 0; index < sim::kMaxDevices; ++index) {
          trace.config.devices[index].behaviour.*habit =
              base_.config.devices[index].behaviour.*habit;
        }
      });
    };
    for (const sim::Freedom& freedom : sim::kFreedoms) restore(freedom.is_taken);
    restore(&sim::Behaviour::error_fields);
    restore(&sim::Behaviour::round_up_queues);
    restore(&sim::Behaviour::free_slots_unpolled);
  }

  void fire_less() {
    const sim::Selector selector = trial_.trace.rules.back().selector;
    if (selector.nth != 0) return;
    for (uint64_t times = 1; times < selector.times; times *= 2) {
      if (attempt([&](Trace& trace) { trace.rules.back().selector.times = times; })) return;
    }
  }

  // A site is an offset into one build of the program, so a trace that names it stops firing once
  // the bug is fixed. Counting calls, or WRs, does not.
  void forget_site(std::span<const SiteAccount> sites) {
    const sim::Rule rule = trial_.trace.rules.back();
    if (rule.match.site.empty()) return;
    const auto own = std::ranges::find_if(sites, [&](const SiteAccount& site) {
      return site.site == rule.match.site.view() &&
             site.program == rule.match.party.process_name.view() && site.what == target_of(rule) &&
             site.tears_down == trial_.site.tears_down;
    });
    if (own == sites.end()) return;
    // Sites that were first passed earlier came at least once, and at most wholly, before it.
    uint64_t least = 0;
    uint64_t most = 0;
    for (const SiteAccount& site : std::span(sites.begin(), own)) {
      if (site.on != own->on || site.what != own->what || site.program != own->program ||
          site.tears_down != own->tears_down)
        continue;
      ++least;
      most += site.count;
    }
    for (uint64_t guess = 0; guess < kMostGuesses && least <= most; ++guess) {
      const uint64_t passed_over = guess % 2 == 0 ? least++ : most--;
      const bool repeated = attempt([&](Trace& trace) {
        trace.rules.back().match.site = {};
        sim::Selector& selector = trace.rules.back().selector;
        (selector.nth != 0 ? selector.nth : selector.after) += passed_over;
      });
      if (repeated) return;
    }
  }

  void widen_match() {
    attempt([](Trace& trace) {
      trace.rules.back().match.party.process_name = {};
      trace.rules.back().match.qp_types = {};
    });
  }

 private:
  bool attempt(const std::function<void(Trace&)>& change) {
    Trial candidate = trial_;
    change(candidate.trace);
    if (write_trace(candidate.trace) == write_trace(trial_.trace) || !repeats_(candidate))
      return false;
    trial_ = std::move(candidate);
    return true;
  }

  Trial trial_;
  const Trace& base_;
  const std::function<bool(const Trial&)>& repeats_;
};

}  // namespace

Trial shrink(Trial trial, const Trace& base, std::span<const SiteAccount> sites,
             const std::function<bool(const Trial&)>& repeats) {
  const bool has_rule = trial.trace.rules.size() > trial.first_rule;
  Shrinker shrinker(std::move(trial), base, repeats);
  shrinker.simplify_schedule();
  shrinker.restore_habits();
  if (has_rule) {
    shrinker.fire_less();
    shrinker.forget_site(sites);
    shrinker.widen_match();
  }
  return shrinker.take();
}

}  // namespace sv::tools
