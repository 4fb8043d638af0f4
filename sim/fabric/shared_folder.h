// The files through which a fabric's processes work together: its memory, event channels, sockets
// and locks.
//
// A server goes on using its queues after setuid or chroot, when the fabric's private folder is
// shut to it or out of sight. So these lie in an inner folder that is open to all who reach it, and
// each process on the fabric holds a descriptor of that.
#pragma once

#include <atomic>
#include <string>

#include "sim/os/kept_file.h"

namespace sv::sim {

class SharedFolder {
 public:
  // For the system calls that end in "at".
  struct Place {
    int folder;
    std::string name;
  };

  class Hold {
   public:
    explicit Hold(const SharedFolder& folder);
    ~Hold();

   private:
    const SharedFolder& folder_;
    const os::KeptFile file_;
  };

  explicit SharedFolder(const std::string& fabric_folder) : path_(fabric_folder + "/shared") {}

  const std::string& path() const { return path_; }
  Place place_of(std::string_view name) const;
  os::Descriptor open(std::string_view name, int flags) const;
  // Makes a file or a FIFO for every process to use. Gives 0 or a negated errno.
  long make(std::string_view name, mode_t type) const;
  void remove(std::string_view name) const;

 private:
  const std::string path_;
  mutable std::atomic<int> held_ = -1;
  mutable std::atomic<uint64_t> identity_ = 0;
};

}  // namespace sv::sim
