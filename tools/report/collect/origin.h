#pragma once

#include <algorithm>
#include <vector>

#include "sim/fabric/fabric.h"
#include "tools/report/report.h"

namespace sv::tools {

Who who_is(const sim::LifeRecord& life);

// A run on a fabric that may be older than it, and shared with others.
struct Origin {
  explicit Origin(const sim::Fabric& shared);

  const sim::Fabric& fabric;
  sim::Time start;
  uint32_t first_life;
  uint32_t run;  // its number in sim::kRunsVariable

  uint64_t elapsed(sim::Time time) const { return std::max(time - start, sim::Time{}).count(); }
  Who who(sim::Subject subject) const;

  // The processes that this run started, at any depth, and those that no run did.
  std::vector<const sim::LifeRecord*> lives() const;
};

}  // namespace sv::tools
