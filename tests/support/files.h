#pragma once

#include <string>
#include <string_view>

namespace sv::test {

std::string shadowverbs_path();
std::string source_path(std::string_view relative);
std::string build_path(std::string_view relative);

// Throws if the file cannot be read.
std::string read_file(const std::string& path);

// A new folder that an unprivileged command can write to. It is removed with all that it holds.
class TempFolder {
 public:
  TempFolder();
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;
  ~TempFolder();

  const std::string& path() const { return path_; }
  std::string operator/(std::string_view name) const { return path_ + "/" + std::string(name); }

  // Returns the file's path.
  std::string write(std::string_view name, std::string_view contents) const;

 private:
  std::string path_;
};

}  // namespace sv::test
