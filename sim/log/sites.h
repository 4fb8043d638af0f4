// The distinct places that a program passes at which a rule could fire, kept when
// Recording::sites is on. `explore` learns from them what to fail.
#pragma once

#include <vector>

#include "sim/config/verb.h"
#include "sim/fabric/fabric.h"

namespace sv::sim {

void record_site(Fabric& fabric, const Site& site);

// These keep the peak.
void note_demand(const Fabric& fabric, Demand demand, uint64_t amount);
void note_demand(const Fabric& fabric, uint32_t Limits::*limit, uint64_t amount);
void note_call(const Fabric& fabric, Verb verb);

// Those that were made, by name.
std::vector<std::pair<std::string_view, uint64_t>> read_demands(const Fabric& fabric);

struct PassedSite : Site {
  uint32_t sequence;
  uint64_t count;
};

// In order of first passing. site_name() turns a frame into a rule's match.site.
std::vector<PassedSite> read_sites(const Fabric& fabric);

}  // namespace sv::sim
