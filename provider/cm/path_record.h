// A route as an InfiniBand path record, and back.
#pragma once

#include <infiniband/sa.h>
#include <rdma/rdma_user_cm.h>

#include <span>

#include "sim/cm/id.h"

namespace sv::provider::cm {

inline constexpr uint32_t kPrimaryPath = IB_PATH_GMP | IB_PATH_PRIMARY | IB_PATH_BIDIRECTIONAL;
inline constexpr uint8_t kExactly = 2;  // as a selector

// Zero until they are known.
ibv_gid local_gid(const sim::Fabric& fabric, const sim::cm::Id& id);
ibv_gid remote_gid(const sim::Fabric& fabric, const sim::cm::Id& id);

ibv_path_record path_record(const sim::Fabric& fabric, const sim::cm::Id& id);

// The value of RDMA_OPTION_IB_PATH. Throws EINVAL.
sim::cm::Route decode_path(std::span<const std::byte> bytes);

}  // namespace sv::provider::cm
