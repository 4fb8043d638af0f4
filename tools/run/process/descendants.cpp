#include "tools/run/process/descendants.h"

#include <cstdio>
#include <filesystem>
#include <map>

#include "sim/os/system.h"

namespace sv::tools {

std::vector<pid_t> descendants_of(pid_t ancestor) {
  namespace fs = std::filesystem;
  std::error_code failure;
  if (fs::read_symlink("/proc/self", failure) != std::to_string(getpid())) return {};

  std::multimap<pid_t, pid_t> children;
  for (const fs::directory_entry& entry : fs::directory_iterator("/proc", failure)) {
    const pid_t pid = std::atoi(entry.path().filename().c_str());
    const auto status = pid > 0 ? sim::os::read_file(entry.path() / "stat") : std::nullopt;
    const size_t name_end = status ? status->rfind(')') : std::string::npos;
    if (!status || name_end == std::string::npos) continue;
    char state = 0;
    pid_t parent = 0;
    if (std::sscanf(status->c_str() + name_end, ") %c %d", &state, &parent) == 2 && state != 'Z') {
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
