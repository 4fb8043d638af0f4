#include "support/files.h"

#include <sys/stat.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

namespace sv::test {

std::string shadowverbs_path() { return build_path("bin/shadowverbs"); }
std::string source_path(std::string_view relative) {
  return SOURCE_DIR "/" + std::string(relative);
}
std::string build_path(std::string_view relative) { return BUILD_DIR "/" + std::string(relative); }

std::string read_file(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("cannot read " + path);
  std::ostringstream contents;
  contents << file.rdbuf();
  return contents.str();
}

TempFolder::TempFolder() : path_("/tmp/shadowverbs-test-XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr || chmod(path_.c_str(), 0777) != 0) {
    throw std::system_error(errno, std::generic_category(), path_);
  }
}

TempFolder::~TempFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string TempFolder::write(std::string_view name, std::string_view contents) const {
  std::string path = *this / name;
  if (!(std::ofstream(path, std::ios::binary) << contents)) {
    throw std::runtime_error("cannot write " + path);
  }
  return path;
}

}  // namespace sv::test
