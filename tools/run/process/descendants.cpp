#include "tools/run/process/descendants.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <map>
#include <sstream>

#include "sim/os/system.h"

namespace sv::tools {

std::vector<ProcessEntry> live_processes() {
  namespace fs = std::filesystem;
  enum Column { kState, kParent, kThreads = 17, kStart = 19 };
  std::vector<ProcessEntry> all;
  std::error_code failure;
  if (fs::read_symlink("/proc/self", failure) != std::to_string(getpid())) return all;
  for (const fs::directory_entry& entry : fs::directory_iterator("/proc", failure)) {
    pid_t pid = 0;
    std::istringstream(entry.path().filename().native()) >> pid;
    const std::string status =
        pid > 0 ? sim::os::read_file(entry.path() / "stat").value_or("") : "";
    std::istringstream words(status.substr(status.rfind(')') + 1));
    std::array<std::string, kStart + 1> columns;
    for (std::string& column : columns) words >> column;
    // A process whose first thread has ended looks like a zombie.
    if (!words || (columns[kState] == "Z" && columns[kThreads] == "1")) continue;
    all.push_back({pid, std::stoi(columns[kParent]), std::stoull(columns[kStart])});
  }
  return all;
}

std::vector<pid_t> descendants_of(pid_t ancestor, const std::vector<pid_t>& spared) {
  std::multimap<pid_t, pid_t> children;
  for (const ProcessEntry& process : live_processes()) {
    if (std::ranges::count(spared, process.pid) == 0) children.emplace(process.parent, process.pid);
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
