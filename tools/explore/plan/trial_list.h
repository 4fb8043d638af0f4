// Makes trials that differ from one trace in one respect.
#pragma once

#include <span>
#include <vector>

#include "sim/os/text.h"
#include "tools/explore/plan/plan.h"

namespace sv::tools {

class TrialList {
 public:
  TrialList(const Trace& base, const Report& run, PlanOptions options = {})
      : base(base), run(run), options(options) {}

  Trial& add(const std::string& name, TrialKind kind);
  // Each of `rules` is the members of a JSON object.
  Trial& add_rules(const std::string& name, TrialKind kind,
                   std::initializer_list<std::string> rules);
  // `how` is the members that follow the site's "on" and "match". Pass 0 stands for any.
  Trial& add_at(const SiteAccount& site, uint64_t pass, const std::string& what, TrialKind kind,
                const std::string& how);

  // Those added since the last call: one of each kind in turn.
  std::vector<Trial> take();

  bool has_passed(std::string_view what) const {
    return std::ranges::count(run.sites, what, &SiteAccount::what) != 0;
  }
  bool connects() const { return std::ranges::count(run.sites, "cm", &SiteAccount::on) != 0; }
  bool has_peers() const { return run.endings.size() > 1; }

  const Trace& base;
  const Report& run;
  const PlanOptions options;

 private:
  std::vector<Trial> trials_;
};

// With a comma before it, or nothing if the value is empty.
std::string member(std::string_view key, std::string_view value);
std::string key_of(const SiteAccount& site);
bool is_any_of(std::string_view word, std::initializer_list<std::string_view> words);

// In each pair, the first are those that find most bugs.
void add_timings(TrialList& list);
void add_more_timings(TrialList& list);
void add_devices(TrialList& list);
void add_more_devices(TrialList& list);
void add_faults(TrialList& list);
void add_more_faults(TrialList& list);

// The likeliest failures of one pass through a site.
void add_failures(TrialList& list, const SiteAccount& site, uint64_t pass);

}  // namespace sv::tools
