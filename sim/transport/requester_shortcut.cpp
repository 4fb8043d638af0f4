// When the requester may try the shortcut: it is idle, and nothing is to see the message pass.
#include "sim/faults/impairments.h"
#include "sim/transport/requester.h"

namespace sv::sim {

bool Requester::take_shortcut() {
  const hw::SendWqe& work = wqe(posted_);
  if (!Shortcut::suits(work) || (!fabric_.is_plain() && is_observed(work)) ||
      !shortcut_.carry(work, posted_psn_)) {
    return false;
  }
  Progress& state = progress(posted_);
  state.first_psn = posted_psn_;
  state.packets = 1;
  acknowledged_psn_ = next_psn_ = sent_psn_ = posted_psn_ = posted_psn_ + 1;
  released_ = posted_ = posted_ + 1;
  qp_.requester.traffic.add(Counter::port_xmit_packets, 1);
  qp_.requester.traffic.add(Counter::port_xmit_data, work.length);
  finish_oldest();
  return true;
}

bool Requester::is_observed(const hw::SendWqe& work) {
  if (fabric_.records(Recording::events) || fabric_.records(Recording::sites) ||
      is_impaired(fabric_))
    return true;
  const hw::Qpn destination = connection_.type == IBV_QPT_UD ? work.datagram.qpn : connection_.peer;
  const uint32_t version = fabric_.header().rules_version.load(std::memory_order_relaxed);
  if (version == 0) return false;
  Link::Reach& reach =
      shortcut_reaches_[2 * static_cast<size_t>(work.opcode) + (work.signaled ? 1 : 0)];
  if (reach.version != version || reach.key != destination.value()) [[unlikely]] {
    reach = link_.reach_of(work.opcode, work.signaled, destination, true);
    reach.hull.widen(wr_point().reach({.opcode = work.opcode, .signaled = work.signaled}, true));
  }
  return reach.hull.holds(work.length, work.wr_id);
}

}  // namespace sv::sim
