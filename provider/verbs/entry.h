// Where libibverbs enters the provider.
#pragma once

#include <infiniband/verbs.h>

namespace sv::provider {

// Takes over `command_fd`. Null, with errno, on failure.
ibv_context* open_context(ibv_device* device, uint32_t slot, int command_fd);

// A descriptor, or a negated errno.
int create_completion_channel(uint32_t slot);

}  // namespace sv::provider
