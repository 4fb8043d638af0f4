// Completing the receive that a responder holds, so that it happens once even if the responder is
// killed or stopped at any instruction.
#pragma once

#include "sim/device/completions.h"
#include "sim/process/visit.h"

namespace sv::sim {

// A visitor whose lock was taken while it was stopped must leave the state to the new holder.
inline bool holds_lock(const Visit& visit, const ResponderState& state) {
  return static_cast<uint32_t>(state.lock.load(std::memory_order_relaxed)) ==
         visit.visitor().id().value();
}

// `writer` has its place, and the payload is in it. `home` is the visit to the CQ's process. False
// if nothing was completed, and the receive is still held.
inline bool publish_held_receive(const Visit& visit, const Visit& home, ResponderState& state,
                                 CqWriter& writer, const hw::Cqe& cqe, bool solicited) {
  const auto is_revoked = [&] {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    return visit.is_revoked() || home.is_revoked();
  };
  if (!is_revoked()) state.held = {HeldReceive::Stage::completing, cqe.key, writer.position()};
  const bool may_publish = !is_revoked();
  if (!may_publish) writer.cancel();
  const bool published = may_publish && writer.publish(cqe, solicited);
  if (holds_lock(visit, state)) {
    state.held.stage = published ? HeldReceive::Stage::none : HeldReceive::Stage::filling;
  }
  return published;
}

}  // namespace sv::sim
