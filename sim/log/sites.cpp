#include "sim/log/sites.h"

#include <algorithm>

#include "sim/os/hash.h"

namespace sv::sim {

void record_site(Fabric& fabric, const Site& site) {
  const uint64_t key = mix(site.point, site.what, site.qp_type, site.tears_down, site.frame.bits(),
                           hash_text(site.program.view()));
  fabric.layout().log.sites.add(key, {}, [&](Site& entry) { entry = site; });
}

std::vector<PassedSite> read_sites(const Fabric& fabric) {
  std::vector<PassedSite> sites;
  if (!fabric.records(Recording::sites)) return sites;
  for (const auto& entry : fabric.layout().log.sites.entries) {
    if (entry.sequence != 0) sites.push_back({entry.value, entry.sequence, entry.count});
  }
  std::ranges::sort(sites, {}, &PassedSite::sequence);
  return sites;
}

}  // namespace sv::sim
