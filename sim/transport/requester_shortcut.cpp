// When the requester may try a straight-line path: it is idle, and nothing is to see the message
// pass.
#include "sim/faults/impairments.h"
#include "sim/transport/rdma_batch.h"
#include "sim/transport/requester.h"

namespace sv::sim {

// Gives how many of the `count` new WQEs have been carried out.
uint32_t Requester::take_shortcut(uint32_t count) {
  const hw::SendWqe& work = wqe(posted_);
  if (work.length > longest_) return 0;
  if (!Shortcut::suits(work)) return take_batch(count);
  if ((!fabric_.is_plain() && is_observed(work)) || !shortcut_.carry(work, posted_psn_)) return 0;
  finish_carried();
  return 1;
}

uint32_t Requester::take_batch(uint32_t count) {
  RdmaBatch batch;
  for (uint32_t index = 0; index < count && index < batch.capacity(); ++index) {
    const hw::SendWqe& work = wqe(posted_ + index);
    if (!suits_batch(work) || work.opcode != wqe(posted_).opcode || work.length > longest_ ||
        (!fabric_.is_plain() && (fabric_.is_recording() || is_observed(work))))
      break;
    batch.push_back(&work);
  }
  if (batch.empty() || !carry_batch(process_, qp_, batch, posted_psn_)) return 0;
  for (size_t left = batch.size(); left > 0; --left) finish_carried();
  return static_cast<uint32_t>(batch.size());
}

inline void Requester::finish_carried() {
  Progress& state = progress(posted_);
  state.first_psn = posted_psn_;
  state.packets = 1;
  qp_.requester.traffic.add(Counter::port_xmit_packets, 1);
  const hw::SendWqe& work = wqe(posted_);
  if (work.opcode == hw::Opcode::rdma_read) {
    ++fetches_in_flight_;
    qp_.requester.traffic.add(Counter::port_rcv_packets, 1);
    qp_.requester.traffic.add(Counter::port_rcv_data, work.length);
  } else {
    qp_.requester.traffic.add(Counter::port_xmit_data, work.length);
  }
  acknowledged_psn_ = next_psn_ = sent_psn_ = posted_psn_ = posted_psn_ + 1;
  released_ = posted_ = posted_ + 1;
  finish_oldest();
}

bool Requester::is_observed(const hw::SendWqe& work) {
  if (fabric_.records(Recording::events) || fabric_.records(Recording::sites) ||
      is_impaired(fabric_))
    return true;
  const hw::Qpn destination = connection_.type == IBV_QPT_UD ? work.datagram.qpn : connection_.peer;
  const uint32_t version = fabric_.header().rules_version.load(std::memory_order_relaxed);
  if (version == 0) return false;
  if (shortcut_reaches_.empty()) shortcut_reaches_.resize(2 * hw::kOpcodeCount);
  Link::Reach& reach =
      shortcut_reaches_[2 * static_cast<size_t>(work.opcode) + (work.signaled ? 1 : 0)];
  if (reach.version != version || reach.key != destination.value()) [[unlikely]] {
    reach =
        link_.reach_of(work.opcode, work.signaled, destination, info(work.opcode).takes_receive);
    reach.hull.widen(wr_point().reach({.opcode = work.opcode, .signaled = work.signaled}, true));
  }
  return reach.hull.holds(work.length, work.wr_id);
}

}  // namespace sv::sim
