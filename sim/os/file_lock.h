#pragma once

#include <fcntl.h>
#include <sys/file.h>

#include "sim/os/error.h"
#include "sim/os/system.h"

namespace sv::sim::os {

// Excludes other threads and processes, for rare changes off the data path. The kernel frees it
// when its holder dies; one that is stopped makes the others give up with EBUSY.
class FileLock {
 public:
  explicit FileLock(const std::string& path) : FileLock(open(path, O_RDWR | O_CREAT), path) {}
  FileLock(Descriptor file, std::string_view path) : file_(std::move(file)) {
    using namespace std::chrono_literals;
    if (!file_) refuse(file_.error(), "cannot open ", path, ": ", describe(file_.error()));
    const auto give_up = monotonic_time() + 10s;
    while (call(SYS_flock, file_.get(), LOCK_EX | LOCK_NB) != 0) {
      if (monotonic_time() > give_up) refuse(EBUSY, "a stopped process holds ", path);
      sleep_for(200us);
    }
  }
  // Closing would not do it, had the program forked meanwhile.
  ~FileLock() { call(SYS_flock, file_.get(), LOCK_UN); }

 private:
  Descriptor file_;
};

}  // namespace sv::sim::os
