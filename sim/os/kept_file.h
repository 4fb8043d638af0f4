#pragma once

#include <sys/stat.h>

#include "sim/os/system.h"

namespace sv::sim::os {

// Tells one file from another. 0 if the descriptor is not open.
inline uint64_t identity_of(int descriptor) {
  struct stat status {};
  call(SYS_fstat, descriptor, &status);
  return status.st_ino ^ status.st_dev << 40;
}

// A descriptor that outlasts a call. The program may close it, and its number become one of the
// program's own, which we must neither use nor close.
class KeptFile {
 public:
  explicit KeptFile(Descriptor file) : file_(std::move(file)), identity_(identity_of(get())) {}
  ~KeptFile() {
    if (!is_intact()) file_.release();
  }

  bool is_intact() const { return file_ && identity_of(get()) == identity_; }
  int get() const { return file_.get(); }

 private:
  Descriptor file_;
  const uint64_t identity_;
};

}  // namespace sv::sim::os
