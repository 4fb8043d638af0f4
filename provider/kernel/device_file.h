// A descriptor on which the provider answers as the kernel would.
#pragma once

#include <sys/types.h>

#include <cerrno>
#include <cstddef>
#include <memory>
#include <span>

namespace sv::provider {

// Results are the kernel's: a count, or a negated errno. The object lives until the last
// duplicate of its descriptor is closed and the last call on it has returned.
class DeviceFile {
 public:
  virtual ~DeviceFile() = default;

  // May block, so a thread can be cancelled inside it: that unwinding must be let through.
  virtual ssize_t read(int /*descriptor*/, std::span<std::byte> /*buffer*/) { return -EINVAL; }
  virtual ssize_t write(int /*descriptor*/, std::span<const std::byte> /*command*/) {
    return -EINVAL;
  }
  virtual ssize_t send(int /*descriptor*/, std::span<const std::byte> /*message*/) {
    return -ENOTSOCK;
  }
  // The descriptor still works during this.
  virtual void will_close(int /*descriptor*/) {}
};

// From now on the program's reads and writes of `descriptor`, a real one, go to `file`.
void attach_file(int descriptor, std::shared_ptr<DeviceFile> file);

// Null if the descriptor is not ours.
std::shared_ptr<DeviceFile> find_file(int descriptor);

// Makes fstat() show an attached descriptor as this character device.
void show_as_node(int descriptor, dev_t number);

}  // namespace sv::provider
