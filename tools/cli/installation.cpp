#include "tools/cli/installation.h"

namespace sv::tools {
namespace {

std::filesystem::path prefix() { return executable_path().parent_path().parent_path(); }

}  // namespace

std::filesystem::path executable_path() { return std::filesystem::read_symlink("/proc/self/exe"); }
std::filesystem::path library_folder() { return prefix() / "lib/shadowverbs"; }
std::filesystem::path data_folder() { return prefix() / "share/shadowverbs"; }

}  // namespace sv::tools
