#include "provider/kernel/pending.h"

#include <unistd.h>

#include <cerrno>

namespace sv::provider {
[[gnu::weak]] ibv_context* open_context(ibv_device*, uint32_t, int command_fd) {
  close(command_fd);
  errno = EOPNOTSUPP;
  return nullptr;
}
[[gnu::weak]] int create_completion_channel(uint32_t) { return -EOPNOTSUPP; }
}  // namespace sv::provider
