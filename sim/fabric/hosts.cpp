#include "sim/fabric/hosts.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <filesystem>
#include <fstream>
#include <set>

#include "sim/fabric/host_files.h"
#include "sim/os/system.h"
#include "sim/os/text.h"

namespace sv::sim {
namespace {

// 0 if there is none.
uint64_t inode_of(const std::string& path) {
  struct stat status {};
  os::call(SYS_newfstatat, AT_FDCWD, path.c_str(), &status, 0);
  return status.st_ino;
}

bool was_started_on(const Fabric& fabric, uint32_t host, const std::string& process) {
  std::set<std::string> wanted{concat(kFabricVariable, "=", fabric.folder()),
                               concat(kHostVariable, "=", fabric.host_name(host))};
  std::ifstream environment(process + "/environ");
  for (std::string entry; std::getline(environment, entry, '\0');) wanted.erase(entry);
  return wanted.empty();
}

std::vector<pid_t> processes_on(const Fabric& fabric, uint32_t host) {
  const uint64_t network = inode_of(concat(host_folder(fabric, host), kNetLink));
  std::vector<pid_t> found;
  std::error_code failure;
  std::filesystem::directory_iterator next("/proc", failure);
  for (; next != std::filesystem::directory_iterator(); next.increment(failure)) {
    const std::string process = next->path();
    const auto pid = static_cast<pid_t>(std::strtol(next->path().filename().c_str(), nullptr, 10));
    if (pid > 0 && (network != 0 ? inode_of(process + "/ns/net") == network
                                 : was_started_on(fabric, host, process))) {
      found.push_back(pid);
    }
  }
  return found;
}

}  // namespace

std::string host_folder(const Fabric& fabric, uint32_t host) {
  return fabric.is_cluster() ? concat(fabric.folder(), kHostMark, fabric.host_name(host))
                             : fabric.folder();
}

void list_device(const Fabric& fabric, uint32_t device, bool is_listed) {
  const std::string root = host_folder(fabric, fabric.host_of(device));
  const std::string node = concat("uverbs", fabric.slot_of(device));
  size_t number = 0;
  for (const std::string& name :
       {concat("/sys/class/infiniband/", fabric.device(device).name.view()),
        "/sys/class/infiniband_verbs/" + node, "/dev/infiniband/" + node}) {
    std::pair move(root + name, concat(root, "/removed-", device, "-", ++number));
    if (is_listed) std::swap(move.first, move.second);
    os::call(SYS_renameat2, AT_FDCWD, move.first.c_str(), AT_FDCWD, move.second.c_str(), 0);
  }
}

void signal_host(const Fabric& fabric, uint32_t host, int signal) {
  constexpr int kMostPasses = 10;  // each but the first finds what was forked during the last
  const os::ErrnoKeeper keeper;
  std::set<pid_t> seen;
  for (int pass = 0; pass < kMostPasses; ++pass) {
    const size_t before = seen.size();
    for (const pid_t pid : processes_on(fabric, host)) {
      if (seen.insert(pid).second && pid != getpid()) os::call(SYS_kill, pid, signal);
    }
    if (seen.size() == before) break;
  }
  fabric.wake_all();
  if (seen.contains(getpid())) os::call(SYS_kill, getpid(), signal);
}

}  // namespace sv::sim
