// A packet in flight belongs to the network. If its sender stops, exits or dies before it arrives,
// the receiver's service thread takes it from the switch and delivers it.
#pragma once

#include <deque>

#include "sim/net/lane.h"
#include "sim/net/packet_log.h"
#include "sim/process/process.h"

namespace sv::sim::net {

// Leaves a copy with the switch, in the sender's custody, and gives its slot.
std::optional<uint32_t> deposit_request(Process& process, const Endpoint& sender,
                                        InFlight& request);

class Orphans {
 public:
  explicit Orphans(Process& process) : process_(process) {}

  // Delivers those that are due, and says when to call again.
  Time tend();

 private:
  struct Orphan {
    Time due;
    ib::Bytes frame;
  };

  void deliver(const ib::Bytes& frame);

  Process& process_;
  std::map<uint32_t, std::deque<Orphan>> waiting_;  // by the sender's QP number
};

}  // namespace sv::sim::net
