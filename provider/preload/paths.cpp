#include "provider/preload/paths.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string_view>

#include "provider/preload/kernel.h"
#include "sim/sysfs/layout.h"

namespace sv::preload {
namespace {

using std::string_view;

char fabric_folder[PATH_MAX / 2];

// Once the program has been inside the stand-ins, a relative path can lead to one.
std::atomic<bool> has_entered;

string_view fabric() {
  if (fabric_folder[0] == '\0') {
    const char* const value = std::getenv(sim::sysfs::kFolderVariable);
    if (value == nullptr || std::strlen(value) >= sizeof fabric_folder) return {};
    std::memcpy(fabric_folder, value, std::strlen(value));
  }
  return fabric_folder;
}

// Like starts_with, but any number of slashes match one.
bool begins(const char* path, string_view prefix) {
  for (const char expected : prefix) {
    if (*path++ != expected) return false;
    while (expected == '/' && *path == '/') ++path;
  }
  return true;
}

// What follows the fabric's folder in `path`, if that is one of the stand-ins.
const char* inside_fabric(const char* path) {
  const string_view folder = fabric();
  if (folder.empty() || std::strncmp(path, folder.data(), folder.size()) != 0) return nullptr;
  const char* const rest = path + folder.size();
  return begins(rest, "/sys/") || begins(rest, "/dev/") ? rest : nullptr;
}

bool is_kernel_name(const char* path) {
  return begins(path, "/sys/class/infiniband") || begins(path, "/sys/class/misc/rdma_cm") ||
         begins(path, "/dev/infiniband");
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

bool append(char (&buffer)[PATH_MAX], string_view text) {
  const size_t length = std::strlen(buffer);
  if (text.size() >= sizeof buffer - length) return false;
  std::memcpy(buffer + length, text.data(), text.size());
  return true;
}

// The folder is read now because programs clear their environment.
__attribute__((constructor)) void note_start() {
  const char* const working_folder = std::getenv("PWD");
  if (!has_fabric() || working_folder == nullptr) return;
  if (is_kernel_name(working_folder) || inside_fabric(working_folder)) has_entered = true;
}

}  // namespace

bool has_fabric() { return !fabric().empty(); }

bool may_be_served(const char* path) {
  if (path == nullptr) return false;
  if (path[0] != '/') return path[0] != '\0' && has_entered.load(std::memory_order_relaxed);
  return is_kernel_name(path) ? has_fabric() : inside_fabric(path) != nullptr;
}

Target::Target(int folder, const char* path) : path_(path), buffer_{} {
  if (is_kernel_name(path)) {
    if (!append(buffer_, fabric()) || !append(buffer_, path)) return;
    path_ = buffer_;
    renamed_ = true;
    has_entered = true;
  } else if (path[0] == '/') {
    if (!append(buffer_, path)) return;
  } else {
    name_folder(folder, buffer_, sizeof buffer_);
    if (!append(buffer_, "/") || !append(buffer_, path)) return;
  }
  inside_ = inside_fabric(buffer_);
}

dev_t Target::node() const {
  if (inside_ == nullptr || !begins(inside_, sim::sysfs::kNodeFolder)) return 0;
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
