// Writing the stand-ins. Each makes the folders that it lacks, and throws sim::Error.
#pragma once

#include <sys/types.h>

#include <map>
#include <string>

#include "sim/sysfs/attributes.h"

namespace sv::sim::sysfs {

void write_file(const std::string& path, std::string_view contents, mode_t mode = 0444);

// A tree below `root`. What is there already stays.
class TreeWriter {
 public:
  explicit TreeWriter(std::string root) : root_(std::move(root)) {}

  void write(const std::string& path, const std::string& contents);
  void write_all(const std::string& folder, const Attributes& attributes);
  // The link is relative, as Linux's are. Both paths start at the root.
  void link(const std::string& path, const std::string& target) const;
  void link_out(const std::string& path, const std::string& text) const;

 private:
  std::string root_;
  // Most files say the same, and each of its own would take a page of memory.
  std::map<std::string, std::string> first_with_;
};

}  // namespace sv::sim::sysfs
