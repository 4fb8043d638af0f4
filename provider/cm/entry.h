#pragma once

namespace sv::provider {

// Opens /dev/infiniband/rdma_cm with the flags of open(2). Gives a real descriptor, already
// attached to its DeviceFile, or a negated errno. Never throws.
int open_cm_channel(int flags);

}  // namespace sv::provider
