#include "provider/checks/leaks.h"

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
  const std::string list = list_by_kind(census_());
  if (!list.empty())
    report_at(process_, sim::Check::objects_leaked, 0, {},
              sim::concat("objects were left ", when, " (", list, ")"));
}

}  // namespace sv::provider
