#include "tools/cli/installation.h"

#include <sys/auxv.h>

namespace sv::tools {
namespace {

std::filesystem::path prefix() { return executable_path().parent_path().parent_path(); }

}  // namespace

std::filesystem::path executable_path() {
  std::error_code failure;
  std::filesystem::path path = std::filesystem::read_symlink("/proc/self/exe", failure);
  if (!failure) return path;
  // A bare chroot has no /proc.
  return std::filesystem::canonical(reinterpret_cast<const char*>(getauxval(AT_EXECFN)));
}

std::filesystem::path library_folder() { return prefix() / "lib/shadowverbs"; }
std::filesystem::path data_folder() { return prefix() / "share/shadowverbs"; }

}  // namespace sv::tools
