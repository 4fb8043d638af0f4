// The memory that a send WQE names in its own process.
#pragma once

#include "sim/ib/pieces.h"
#include "sim/process/process.h"

namespace sv::sim {

// The caller holds a PeerAccess to its own process, which ibv_dereg_mr waits for.
struct LocalBuffers {
  LocalBuffers(Process& process, const QpContext& qp, const hw::SendWqe& work);

  Pieces pieces;
  bool careful = false;  // it is paged on demand, so only the kernel may touch it
  std::optional<Reason> denied;
};

// LOCAL_INV and BIND_MW. Says why it failed, if it did.
std::optional<Reason> execute_local(Process& process, const QpContext& qp, const hw::SendWqe& work);

}  // namespace sv::sim
