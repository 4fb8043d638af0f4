// Small WRITEs, or small READs, of one doorbell in one system call, which costs far more than their
// bytes do. Like the shortcut, it knows only how to succeed.
#pragma once

#include <boost/container/static_vector.hpp>

#include "sim/fabric/contexts.h"
#include "sim/process/process.h"

namespace sv::sim {

// All have one opcode. A WRITE takes two pieces of a copy, so that its own last byte lands last.
using RdmaBatch = boost::container::static_vector<const hw::SendWqe*, kMaxSges / 2>;

// One packet at any MTU.
inline bool suits_batch(const hw::SendWqe& wqe) {
  return (wqe.opcode == hw::Opcode::rdma_write || wqe.opcode == hw::Opcode::rdma_read) &&
         wqe.length - 1 < bytes_of(IBV_MTU_256) && wqe.sge_count <= 1;
}

// False if they are all still to be sent.
bool carry_batch(Process& process, const QpContext& sender, const RdmaBatch& batch, hw::Psn psn);

}  // namespace sv::sim
