#include "provider/checks/leaks.h"

#include <map>
#include <set>

#include "provider/checks/finding.h"
#include "provider/verbs/core/object.h"
#include "sim/os/system.h"
#include "sim/os/text.h"

namespace sv::provider {
namespace {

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
  std::map<std::string_view, uint32_t> counts;
  for (const std::string_view kind : census_()) ++counts[kind];
  std::string list;
  for (const auto& [kind, count] : counts)
    list += sim::concat(list.empty() ? "" : ", ", kind, ": ", count);
  if (!list.empty())
    report_at(process_, sim::Check::objects_leaked, 0, {},
              sim::concat("objects were left ", when, " (", list, ")"));
}

}  // namespace sv::provider
