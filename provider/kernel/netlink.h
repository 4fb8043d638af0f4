#pragma once

namespace sv::provider {

// Stands in for socket(AF_NETLINK, type, NETLINK_RDMA). Gives a descriptor, or a negated errno.
int open_netlink(int type);

}  // namespace sv::provider
