#pragma once

#include <string>

namespace sv::tools {

// A bar on standard error, if that is a terminal, with lasting lines above it.
class Progress {
 public:
  Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { erase(); }

  void show(size_t done, size_t total, size_t bugs, const std::string& activity) const;
  void note(const std::string& line) const;
  void erase() const;

 private:
  size_t columns_ = 0;  // 0: there is no bar
};

}  // namespace sv::tools
