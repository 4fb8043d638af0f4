#pragma once

#include "sim/fabric/contexts.h"

namespace sv::sim {

// For the straight-line paths: `peer` is connected to `sender`, is past its first message, and
// expects just this PSN. The caller holds the responder's lock.
inline bool is_in_step(const QpContext& sender, const QpContext& peer, hw::Psn psn) {
  const ResponderState& state = peer.responder;
  return peer.type == sender.type && peer.can_receive() && peer.port == sender.peer_port &&
         peer.peer == sender.qpn && peer.peer_port == sender.port && state.established &&
         !state.in_message && !state.nak_sent && state.expected_psn == psn;
}

}  // namespace sv::sim
