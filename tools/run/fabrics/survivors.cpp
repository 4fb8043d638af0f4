#include "tools/run/fabrics/survivors.h"

#include <algorithm>
#include <fstream>
#include <map>

#include "sim/fabric/fabric.h"
#include "sim/os/system.h"
#include "sim/os/text.h"
#include "tools/run/process/descendants.h"

namespace sv::tools {
namespace {

constexpr const char* kSurvivorsFile = "/survivors";  // a pid and its start on each line

bool was_started_on(const std::string& fabric_folder, pid_t pid) {
  std::ifstream environment(sim::concat("/proc/", pid, "/environ"));
  for (std::string entry; std::getline(environment, entry, '\0');) {
    if (entry == sim::concat(sim::kFabricVariable, "=", fabric_folder)) return true;
  }
  return false;
}

}  // namespace

void note_survivors(const std::string& fabric_folder, std::span<const pid_t> survivors) {
  std::ofstream file(fabric_folder + kSurvivorsFile, std::ios::app);
  for (const ProcessEntry& process : live_processes()) {
    if (std::ranges::count(survivors, process.pid) != 0) {
      file << process.pid << ' ' << process.start << '\n';
    }
  }
}

// Their children have no parent to be known by once they have gone, but have their environment.
bool has_survivors(const std::string& fabric_folder) {
  std::ifstream file(fabric_folder + kSurvivorsFile);
  if (!file) return false;
  std::map<pid_t, uint64_t> noted;
  for (pid_t pid = 0; file >> pid;) file >> noted[pid];
  return std::ranges::any_of(live_processes(), [&](const ProcessEntry& process) {
    const auto found = noted.find(process.pid);
    return (found != noted.end() && found->second == process.start) ||
           was_started_on(fabric_folder, process.pid);
  });
}

}  // namespace sv::tools
