#include "sim/log/sites.h"

#include <algorithm>

#include "sim/os/hash.h"

namespace sv::sim {
namespace {

void raise_peak(const Fabric& fabric, size_t index, uint64_t amount) {
  if (!fabric.records(Recording::sites)) return;
  std::atomic<uint64_t>& peak = fabric.header().log.demands[index];
  for (uint64_t seen = peak; seen < amount && !peak.compare_exchange_weak(seen, amount);) {
  }
}

}  // namespace

void note_demand(const Fabric& fabric, Demand demand, uint64_t amount) {
  raise_peak(fabric, static_cast<size_t>(demand), amount);
}

void note_demand(const Fabric& fabric, uint32_t Limits::*limit, uint64_t amount) {
  const auto* const row = std::ranges::find(kLowerableLimits, limit, &LowerableLimit::value);
  if (row != kLowerableLimits.end())
    raise_peak(fabric, kDemandNames.size() + (row - kLowerableLimits.begin()), amount);
}

void note_call(const Fabric& fabric, Verb verb) {
  static std::atomic<uint64_t> threads;
  thread_local const uint64_t thread = ++threads;
  note_demand(fabric, Demand::threads, thread);
  if (verb == Verb::ibv_poll_cq) return;
  const Time now = fabric.now();
  const Time last = fabric.header().log.last_call.exchange(now);
  if (last != Time{} && now > last) note_demand(fabric, Demand::gap_ns, (now - last).count());
}

std::vector<std::pair<std::string_view, uint64_t>> read_demands(const Fabric& fabric) {
  std::vector<std::pair<std::string_view, uint64_t>> made;
  for (size_t index = 0; index < kDemandCount; ++index) {
    const uint64_t peak = fabric.header().log.demands[index];
    if (peak == 0) continue;
    made.emplace_back(index < kDemandNames.size()
                          ? kDemandNames[index]
                          : kLowerableLimits[index - kDemandNames.size()].name,
                      peak);
  }
  return made;
}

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
