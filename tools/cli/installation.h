// Where our other files are. They are found from the executable, so the tree can be moved.
#pragma once

#include <filesystem>

namespace sv::tools {

std::filesystem::path executable_path();
std::filesystem::path library_folder();  // lib/shadowverbs: the provider and the preload library
std::filesystem::path data_folder();     // share/shadowverbs: traces/ is in it

}  // namespace sv::tools
