// The distinct places that a program passes at which a rule could fire, kept when
// Recording::sites is on. `explore` learns from them what to fail.
#pragma once

#include <vector>

#include "sim/fabric/fabric.h"

namespace sv::sim {

void record_site(Fabric& fabric, const Site& site);

struct PassedSite : Site {
  uint32_t sequence;
  uint64_t count;
};

// In order of first passing. site_name() turns a frame into a rule's match.site.
std::vector<PassedSite> read_sites(const Fabric& fabric);

}  // namespace sv::sim
