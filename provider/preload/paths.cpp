#include "provider/preload/paths.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string_view>

#include "provider/preload/host.h"
#include "provider/preload/kernel.h"
#include "sim/sysfs/layout.h"

namespace sv::preload {
namespace {

using std::string_view;

char folder_at_start[PATH_MAX / 2];

// Once the program has been inside the stand-ins, a relative path can lead to one.
std::atomic<bool> has_entered;

// Like starts_with, but any number of slashes match one.
bool begins(const char* path, string_view prefix) {
  for (const char expected : prefix) {
    if (*path++ != expected) return false;
    while (expected == '/' && *path == '/') ++path;
  }
  return true;
}

// What follows the host's folder in `path`, if that is one of the stand-ins.
const char* inside_fabric(const char* path) {
  const string_view folder = host_folder();
  if (folder.empty() || std::strncmp(path, folder.data(), folder.size()) != 0) return nullptr;
  const char* const rest = path + folder.size();
  return begins(rest, "/sys/") || begins(rest, "/dev/") ? rest : nullptr;
}

bool is_kernel_name(const char* path) {
  return begins(path, "/sys/class/infiniband") || begins(path, "/sys/class/misc/rdma_cm") ||
         begins(path, "/dev/infiniband") || (begins(path, "/sys/class/net") && has_own_netdevs());
}

// A host's PCI functions lie among the machine's, and its links lead on into them. So such a path
// is ours if we have a file there, as it stands.
bool is_in_pci_tree(const char* path) {
  if (!begins(path, "/sys/") || !is_on_host()) return false;
  if (!is_kernel_name(path) && !begins(path, "/sys/devices/pci") &&
      !begins(path, "/sys/bus/pci/devices") && !begins(path, "/sys/class/pci_bus/")) {
    return false;
  }
  char stand_in[PATH_MAX]{};
  const int saved = errno;
  const bool is_there = append(stand_in, host_folder()) && append(stand_in, path) &&
                        syscall(SYS_faccessat, AT_FDCWD, stand_in, F_OK) == 0;
  errno = saved;
  return is_there;
}

// Writes the path of `folder`, which may be AT_FDCWD, to a zeroed buffer.
void name_folder(int folder, char* buffer, size_t size) {
  const int saved = errno;
  if (folder == AT_FDCWD) {
    syscall(SYS_getcwd, buffer, size - 1);
  } else {
    char link[32];
    std::snprintf(link, sizeof link, "/proc/self/fd/%d", folder);
    syscall(SYS_readlinkat, AT_FDCWD, link, buffer, size - 1);
  }
  errno = saved;
}

// Works out "." and ".." and doubled slashes in an absolute path.
void normalize(char* path) {
  char* end = path;
  for (const char* next = path; *next != '\0';) {
    while (*next == '/') ++next;
    const string_view name(next, std::strcspn(next, "/"));
    next += name.size();
    if (name == "..") {
      while (end != path && *--end != '/') continue;
    } else if (name != ".") {
      *end++ = '/';
      std::memmove(end, name.data(), name.size());
      end += name.size();
    }
  }
  if (end == path) *end++ = '/';
  *end = '\0';
}

// The folder is read now because programs clear their environment.
__attribute__((constructor)) void note_start() {
  const char* const working_folder = std::getenv("PWD");
  if (host_folder().empty() || working_folder == nullptr) return;
  if (is_kernel_name(working_folder) || inside_fabric(working_folder)) has_entered = true;
}

}  // namespace

string_view fabric_folder() {
  if (folder_at_start[0] == '\0') {
    const char* const value = std::getenv(sim::sysfs::kFolderVariable);
    if (value == nullptr || std::strlen(value) >= sizeof folder_at_start) return {};
    std::memcpy(folder_at_start, value, std::strlen(value));
  }
  return folder_at_start;
}

bool append(char (&buffer)[PATH_MAX], string_view text) {
  const size_t length = std::strlen(buffer);
  if (text.size() >= sizeof buffer - length) return false;
  std::memcpy(buffer + length, text.data(), text.size());
  return true;
}

bool may_be_served(const char* path) {
  if (path == nullptr) return false;
  if (std::strstr(path, "infiniband") || std::strstr(path, "rdma_cm")) return has_fabric();
  if (path[0] != '/') return path[0] != '\0' && has_entered.load(std::memory_order_relaxed);
  return inside_fabric(path) != nullptr || (begins(path, "/sys/") && is_on_host());
}

Target::Target(int folder, const char* path) : path_(path), buffer_{} {
  if (path[0] != '/') {
    name_folder(folder, buffer_, sizeof buffer_);
    if (buffer_[0] != '/' || !append(buffer_, "/")) return;
  }
  if (!append(buffer_, path) || (inside_ = inside_fabric(buffer_)) != nullptr) return;
  if (!is_in_pci_tree(buffer_)) {
    normalize(buffer_);
    if (!is_kernel_name(buffer_)) {
      if (is_kernel_name(path)) path_ = buffer_;  // it leads out again, by ".."
      return;
    }
  }
  const string_view prefix = host_folder();
  const size_t size = std::strlen(buffer_) + 1;
  if (prefix.size() + size > sizeof buffer_) return;
  inside_ = static_cast<char*>(std::memmove(buffer_ + prefix.size(), buffer_, size));
  std::memcpy(buffer_, prefix.data(), prefix.size());
  path_ = buffer_;
  renamed_ = true;
  has_entered = true;
}

bool Target::is_under(string_view folder) const {
  return inside_ != nullptr && begins(inside_, folder);
}

bool Target::is_gid_attribute() const {
  return inside_ != nullptr && std::strstr(inside_, "/gid_attrs/") != nullptr;
}

dev_t Target::node() const {
  if (!is_under(sim::sysfs::kNodeFolder)) return 0;
  return sim::sysfs::node_number(std::strrchr(inside_, '/') + 1);
}

void Target::refresh() const {
  if (inside_ == nullptr || std::strstr(inside_, "/ports/") == nullptr) return;
  if (const auto* hooks = load_kernel()) hooks->refresh(buffer_);
}

void restore_name(char* path) {
  const char* const inside = inside_fabric(path);
  if (inside != nullptr) std::memmove(path, inside, std::strlen(inside) + 1);
}

}  // namespace sv::preload
