// Taking a receive and completing it, so that each happens once even if the responder is
// killed or stopped at any instruction.
#pragma once

#include "sim/device/completions.h"
#include "sim/device/receive_view.h"
#include "sim/process/shared_lock.h"

namespace sv::sim {

// An accessor whose lock was taken while it was stopped must leave the state to the new holder.
inline bool holds_lock(const PeerAccess& access, const ResponderContext& state) {
  return SharedLock::holder_in(state.lock.load(std::memory_order_relaxed)) ==
         access.accessor().id();
}

// Where a QP's receives are and complete. With XRC that is the SRQ's process, not the QP's.
struct ReceiveHome {
  ProcessId owner;
  ReceiveQueueContext* queue;
  CqBinding* completions;
};

// Finishes or undoes the step at which a responder was killed or stopped, and gives the result.
HeldReceive settle_held_receive(Fabric& fabric, QpContext& qp, const ReceiveHome& home);

// One responder's steps with the receive that its QP holds.
class ReceiveHolder {
 public:
  using Stage = HeldReceive::Stage;

  ReceiveHolder(const PeerAccess& access, QpContext& qp)
      : access_(access),
        qp_(qp),
        state_(qp.responder),
        has_rivals_(qp.type == IBV_QPT_UD),
        held_(state_.held.load(std::memory_order_acquire)) {}

  const HeldReceive& held() const { return held_; }

  // Whether a receive is held, once the last responder's unfinished step has been settled.
  bool settle(const ReceiveHome& home) {
    if (held_.stage() != Stage::none) held_ = settle_held_receive(access_.fabric(), qp_, home);
    return held_.stage() != Stage::none;
  }

  // `home` is the access to the process of the receives and their CQ.
  bool take(const PeerAccess& home, const ReceiveView& view) {
    return view.take(
        qp_.qpn, [this](HeldReceive next) { return record(next); },
        [&] { return is_revoked(home); });
  }

  void give_up() { record(held_.at(Stage::none)); }

  // `writer` has its place, and the CQE and payload are in it. False if nothing was completed, and
  // the receive is still held.
  bool publish(const PeerAccess& home, CqWriter& writer, bool solicited) {
    const bool may_publish = !is_revoked(home) &&
                             record(held_.at(Stage::completing, writer.position())) &&
                             !is_revoked(home);
    if (!may_publish) writer.cancel();
    const bool published = may_publish && writer.publish(solicited);
    if (published || held_.stage() == Stage::completing)
      record(held_.at(published ? Stage::none : Stage::filling));
    return published;
  }

 private:
  bool is_revoked(const PeerAccess& home) const {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    return access_.is_revoked() || home.is_revoked();
  }

  // A UD QP has other senders, who take the lock from one that is stopped and go on without it.
  bool record(HeldReceive next) {
    if (has_rivals_) {
      if (HeldReceive seen = held_; !state_.held.compare_exchange_strong(seen, next)) return false;
    } else {
      if (!holds_lock(access_, state_)) return false;
      state_.held.store(next, std::memory_order_release);
    }
    held_ = next;
    return true;
  }

  const PeerAccess& access_;
  QpContext& qp_;
  ResponderContext& state_;
  const bool has_rivals_;
  HeldReceive held_;  // as we last read or wrote it
};

}  // namespace sv::sim
