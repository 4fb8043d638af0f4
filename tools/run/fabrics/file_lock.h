#pragma once

#include <string>

#include "sim/os/system.h"

namespace sv::tools {

// A lock on one byte of a file, which the kernel frees when its holder dies.
class FileLock {
 public:
  enum class Mode : uint8_t { shared, exclusive };

  FileLock() = default;
  // Makes the file if it is missing. The lock is not taken yet.
  explicit FileLock(const std::string& path, off_t byte = 0);

  void take(Mode mode);
  bool try_take(Mode mode);

 private:
  bool request(int command, Mode mode);

  sim::os::Descriptor file_;
  off_t byte_ = 0;
};

}  // namespace sv::tools
