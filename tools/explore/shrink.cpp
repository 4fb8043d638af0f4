#include "tools/explore/shrink.h"

#include <algorithm>
#include <set>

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
    if (trial_.trace.config.schedule == sim::Schedule::chaos) {
      attempt([](Trace& trace) {
        trace.config = sim::with_drawn_freedoms(trace.config);
        trace.config.schedule = sim::Schedule::random;
      });
    }
    if (trial_.trace.config.schedule != sim::Schedule::random) return;
    attempt([&](Trace& trace) {
      trace.config.schedule = sim::Schedule::lazy;
      trace.config.seed = base_.config.seed;
    });
  }

  void restore_habits() {
    if (trial_.kind != TrialKind::schedule) return;
    attempt([&](Trace& trace) {
      trace.config.schedule = base_.config.schedule;
      trace.config.seed = base_.config.seed;
    });
    attempt([&](Trace& trace) {
      for (size_t index = 0; index < trace.config.devices.size(); ++index)
        trace.config.devices[index].allowances = base_.config.devices[index].allowances;
    });
    const auto restore = [&](auto habit) {
      attempt([&](Trace& trace) {
        for (size_t index = 0; index < trace.config.devices.size(); ++index) {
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

  void drop_earlier_rules() {
    for (size_t index = trial_.trace.rules.size() - 1; index-- > trial_.first_rule;) {
      attempt([&](Trace& trace) {
        trace.rules.erase(trace.rules.begin() + static_cast<ptrdiff_t>(index));
      });
    }
  }

  void aim_at(uint32_t rank) {
    const uint64_t nth = trial_.trace.rules.back().selector.nth;
    // The other ranks' passes no longer count.
    for (const uint64_t pass : std::set<uint64_t>{nth, std::min<uint64_t>(nth, 1), (nth + 1) / 2}) {
      const auto change = [&](Trace& trace) {
        trace.rules.back().match.party.rank = rank;
        trace.rules.back().selector.nth = pass;
      };
      if (attempt(change)) return;
    }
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

  // Among several programs, the name says which side it is.
  void widen_match(std::span<const SiteAccount> sites) {
    const bool is_alone = std::ranges::all_of(
        sites, [&](const SiteAccount& site) { return site.program == sites[0].program; });
    attempt([&](Trace& trace) {
      if (is_alone) trace.rules.back().match.party.process_name = {};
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
    shrinker.drop_earlier_rules();
    shrinker.fire_less();
    shrinker.forget_site(sites);
    shrinker.widen_match(sites);
  }
  return shrinker.take();
}

Trial pin(Trial trial, const Report& run, const std::function<bool(const Trial&)>& repeats) {
  if (trial.own_rules() == 0 || run.rules.empty() || trial.trace.rules.back().match.party.rank)
    return trial;
  const auto decision = std::ranges::find(run.decisions, run.rules.back().id, &Decision::rule);
  if (decision == run.decisions.end()) return trial;
  const auto ending = std::ranges::find(run.endings, decision->process,
                                        [](const Ending& each) { return each.who.process; });
  if (ending == run.endings.end() || ending->who.rank.empty()) return trial;
  const Trace base = trial.trace;
  Shrinker shrinker(std::move(trial), base, repeats);
  shrinker.aim_at(static_cast<uint32_t>(std::strtoul(ending->who.rank.c_str(), nullptr, 10)));
  return shrinker.take();
}

}  // namespace sv::tools
