// Where a request enters its QP: the target's memory, receives and CQ, as its responder sees them.
//
// It runs in whichever thread delivers the packet, so one-sided work completes while the target
// spins, sleeps or is stopped.
#pragma once

#include "sim/device/held_receive.h"
#include "sim/faults/fault_point.h"
#include "sim/net/envelope.h"

namespace sv::sim::net {

// For one request. The caller has access to the QP's owner, and holds the responder's lock.
class Ingress final : transport::ResponderDevice {
 public:
  Ingress(const PeerAccess& access, QpContext& qp, const ib::Packet& request,
          const Envelope& envelope, FaultPoint* receive_point, Reply& reply)
      : fabric_(access.fabric()),
        access_(access),
        qp_(qp),
        context_(qp.responder),
        request_(request),
        envelope_(envelope),
        receive_point_(receive_point),
        reply_(reply),
        holder_(access, qp),
        home_(&access),
        pd_(qp.pd),
        receives_(qp.receives ? &fabric_.at(qp.receives) : nullptr),
        completions_(&qp.receive_completions) {}

  // Runs the responder, which fills in the reply.
  void deliver();

 private:
  using Hitch = transport::Hitch;

  // ingress.cpp: the QP and its memory.
  Hitch select_srq(uint32_t number) override;
  Hitch admit() override;
  bool defers() override;
  Hitch open(const ib::Reth& range, uint32_t right) override;
  Hitch write(uint32_t offset) override;
  Hitch read(PieceList& payload) override;
  Hitch apply_atomic(uint64_t& original) override;
  std::span<transport::AtomicResult> atomic_results() override {
    return qp_.atomic_results(fabric_.device(qp_.port.device));
  }
  Hitch invalidate(hw::Key key) override;
  Hitch enter_error(transport::Obstacle& cause) override;
  Hitch lose(const transport::Obstacle& cause) override;
  void note_established() override;
  void count(Counter counter, uint64_t amount) override;
  bool owns_state() override { return holds_lock(access_, context_); }
  Hitch land(PieceList payload, PieceList targets);
  Hitch copy(PeerMemory::Way way, PieceList local, PieceList targets);

  // ingress_receives.cpp
  Hitch take_receive(uint64_t& room) override;
  Hitch scatter(uint32_t offset) override;
  Hitch complete_receive(uint32_t length) override;
  Hitch hold_receive();
  Hitch obey_before_taking(const ArmedRule& rule);
  Hitch obey_after_taking(const ArmedRule& rule);
  Hitch await_receive(const ReceiveView& view);
  Hitch fail_receive(transport::Obstacle& cause);
  bool write_cqe(ibv_wc_status status, uint32_t length);

  ReceiveHome receive_home() const { return {home_->target(), receives_, completions_}; }
  bool is_revoked() const { return access_.is_revoked() || (*home_ && home_->is_revoked()); }
  bool is_relaxed() const {
    return region_ != nullptr && (region_->access & KeyEntry::kRelaxed) != 0;
  }
  const Behaviour& behaviour() const { return fabric_.behaviour(qp_.port.device); }
  KeyEntry* key_entry(hw::Key key) const {
    return entry_of(fabric_, fabric_.process(home_->target()), key);
  }
  std::string peer_name() const;

  Fabric& fabric_;
  const PeerAccess& access_;
  QpContext& qp_;
  ResponderContext& context_;
  const ib::Packet& request_;
  const Envelope& envelope_;
  FaultPoint* const receive_point_;
  Reply& reply_;
  ReceiveHolder holder_;

  // Where the memory and the receives are. With XRC that is the SRQ's process, not the QP's.
  std::optional<PeerAccess> srq_access_;
  const PeerAccess* home_;
  uint32_t pd_;
  ReceiveQueueContext* receives_;
  CqBinding* completions_;

  bool careful_ = false;        // the target memory may be unmapped, and that be no mistake
  KeyEntry* region_ = nullptr;  // of the last buffer found
  iovec range_{};               // that open() has checked
  std::optional<std::span<const ibv_sge>> receive_;  // once one is held
  // Scatter to CQE: a small message waits here for its CQE, and the poll copies it to `in_cqe_`.
  std::array<std::byte, PayloadBuffers::kBytes> cqe_payload_;
  PayloadRoom room_;
  iovec in_cqe_{};
};

}  // namespace sv::sim::net
