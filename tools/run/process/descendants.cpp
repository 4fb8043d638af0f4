#include "tools/run/process/descendants.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <sstream>

#include "sim/os/system.h"

namespace sv::tools {

std::vector<pid_t> descendants_of(pid_t ancestor, const std::vector<pid_t>& spared) {
  namespace fs = std::filesystem;
  std::error_code failure;
  if (fs::read_symlink("/proc/self", failure) != std::to_string(getpid())) return {};

  std::multimap<pid_t, pid_t> children;
  for (const fs::directory_entry& entry : fs::directory_iterator("/proc", failure)) {
    pid_t pid = 0;
    std::istringstream(entry.path().filename().native()) >> pid;
    if (pid <= 0 || std::ranges::count(spared, pid) != 0) continue;
    const auto status = sim::os::read_file(entry.path() / "stat");
    const size_t name_end = status ? status->rfind(')') : std::string::npos;
    if (!status || name_end == std::string::npos) continue;
    char state = 0;
    pid_t parent = 0;
    if (std::istringstream(status->substr(name_end + 1)) >> state >> parent && state != 'Z') {
      children.emplace(parent, pid);
    }
  }

  std::vector<pid_t> found{ancestor};
  for (size_t next = 0; next < found.size(); ++next) {
    const auto [first, last] = children.equal_range(found[next]);
    for (auto child = first; child != last; ++child) found.push_back(child->second);
    children.erase(first, last);
  }
  found.erase(found.begin());
  return found;
}

}  // namespace sv::tools
