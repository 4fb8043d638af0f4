#include "tools/cli/outputs.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "tools/cli/error.h"

namespace sv::tools {
namespace {

namespace fs = std::filesystem;

bool is_same_file(const std::string& one, const std::string& other) {
  std::error_code error;
  if (one.empty() || other.empty()) return false;
  if (fs::equivalent(one, other, error)) return true;
  const fs::path resolved = fs::weakly_canonical(fs::absolute(one), error);
  return !error && resolved == fs::weakly_canonical(fs::absolute(other), error);
}

void require_writable(const std::string& path) {
  if (path.empty()) throw Error("the name of a file to write is empty");
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) throw system_error("cannot write " + path, EISDIR);
  const fs::path probed =
      fs::exists(path, ignored) ? fs::path(path) : fs::absolute(path).parent_path();
  if (access(probed.c_str(), W_OK) != 0) throw system_error("cannot write " + path);
}

}  // namespace

void claim_outputs(const std::vector<std::string>& outputs,
                   const std::vector<std::string>& inputs) {
  std::error_code ignored;
  for (const std::string& path : outputs) {
    require_writable(path);
    const auto is_this = [&](const std::string& other) { return is_same_file(path, other); };
    if (std::ranges::count_if(outputs, is_this) > 1)
      throw Error(path + " is named for two outputs");
    if (fs::exists(path, ignored) && std::ranges::any_of(inputs, is_this)) {
      throw Error(path + " is an input, and would be overwritten");
    }
  }
  for (const std::string& path : outputs) {
    if (fs::is_regular_file(fs::symlink_status(path, ignored))) fs::resize_file(path, 0, ignored);
  }
}

void claim_junit(const std::string& path, const std::vector<std::string>& inputs) {
  if (path.ends_with(".json")) throw Error("--junit writes XML, and would overwrite " + path);
  claim_outputs({path}, inputs);
}

}  // namespace sv::tools
