#pragma once

#include <cstdint>

namespace sv::provider {

// Opens /dev/infiniband/uverbsN. Returns a descriptor, or a negated errno.
int open_verbs_node(uint32_t device_index, int flags);

}  // namespace sv::provider
