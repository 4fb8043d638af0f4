#include "provider/checks/leaks.h"

#include <boost/range/adaptor/reversed.hpp>
#include <map>
#include <set>

#include "provider/checks/finding.h"
#include "provider/verbs/core/object.h"
#include "sim/os/system.h"
#include "sim/os/text.h"

namespace sv::provider {
namespace {

// The table of findings is small, and others must find room in it.
constexpr size_t kMostSites = 32;

// Under table_mutex(). Never destroyed, as it is read after the program's destructors have run.
std::set<const LeakWatch*>& watches() {
  static auto* const all = new std::set<const LeakWatch*>;
  return *all;
}

__attribute__((destructor)) void report_at_exit() {
  std::unique_lock lock(table_mutex());
  const std::set<const LeakWatch*> open = std::exchange(watches(), {});
  lock.unlock();
  for (const LeakWatch* watch : open) watch->report("at exit");
}

}  // namespace

LeakWatch::LeakWatch(sim::Process& process, Census census)
    : process_(process), census_(std::move(census)) {
  const std::lock_guard lock(table_mutex());
  watches().insert(this);
}

LeakWatch::~LeakWatch() {
  std::unique_lock lock(table_mutex());
  const bool is_due = watches().erase(this) != 0;
  lock.unlock();
  if (is_due) report("when the device was closed");
}

void LeakWatch::report(std::string_view when) const {
  if (process_.is_inherited()) return;
  struct Site {
    Provenance provenance;
    std::vector<std::string_view> kinds;
  };
  // The youngest come first: they hold the others, and are likeliest to have been forgotten.
  std::vector<Site> sites;
  std::map<uint64_t, size_t> places;
  const std::vector<Leak> leaks = census_();
  for (const auto& [kind, provenance] : boost::adaptors::reverse(leaks)) {
    const size_t place =
        places.try_emplace(provenance.made_at.bits(), std::min(sites.size(), kMostSites))
            .first->second;
    if (place == sites.size()) sites.push_back({place < kMostSites ? provenance : Provenance{}});
    if (provenance.refusal != 0 && place < kMostSites) sites[place].provenance = provenance;
    sites[place].kinds.push_back(kind);
  }
  for (const auto& [provenance, kinds] : sites) {
    const auto& [made_at, refused_at, refusal] = provenance;
    sim::note(
        process_.fabric(),
        {.kind = sim::NoteKind::finding,
         .owner = process_.id(),
         .check = sim::Check::objects_leaked,
         .site = made_at,
         .related = {sim::Related{std::string_view("the destroy was refused at"), refused_at}}},
        sim::concat("objects were left ", when, " (", list_by_kind(kinds), "), made ",
                    made_at ? "here" : "in other places",
                    refusal == 0 ? "" : "; a destroy failed with " + sim::os::describe(refusal)));
  }
}

}  // namespace sv::provider
