// Stands in for provider/verbs/entry.h until that exists.
#pragma once

#include <infiniband/verbs.h>

namespace sv::provider {
ibv_context* open_context(ibv_device* device, uint32_t device_index, int command_fd);
int create_completion_channel(uint32_t device_index);
}  // namespace sv::provider
