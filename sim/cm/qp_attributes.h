// What the connection manager has settled for an id's QP.
#pragma once

#include "sim/cm/id.h"

namespace sv::sim::cm {

// What rdma_init_qp_attr gives for a move to `state`.
struct QpAttributes {
  ibv_qp_attr attributes{};  // but for the address vector
  hw::Path path{};
  int mask = IBV_QP_STATE;
};
QpAttributes qp_attributes(const Fabric& fabric, const Id& id, ibv_qp_state state);

uint32_t qkey_of(const Id& id);

}  // namespace sv::sim::cm
