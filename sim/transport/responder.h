// The responder: checks one request against a QP, carries it out and answers. It runs in the
// requester's thread, so one-sided work completes while the target spins, sleeps or is stopped.
#pragma once

#include "sim/device/held_receive.h"
#include "sim/faults/fault_point.h"
#include "sim/process/peer_access.h"
#include "sim/transport/packets.h"

namespace sv::sim {

// For one request. The caller is visiting the QP's owner, and holds the responder's lock.
class Responder {
 public:
  Responder(const PeerAccess& visit, QpContext& qp, const Request& request,
            FaultPoint* receive_point)
      : fabric_(visit.fabric()),
        visit_(visit),
        qp_(qp),
        state_(qp.responder),
        request_(request),
        receive_point_(receive_point),
        holder_(visit, qp),
        home_(&visit),
        pd_(qp.pd),
        receives_(qp.receives ? &fabric_.at(qp.receives) : nullptr),
        completions_(&qp.receive_completions) {}

  Response respond();

 private:
  // Each step gives the response if the request ends there.
  using Step = std::optional<Response>;

  // responder.cpp: the order of the checks, and their outcomes.
  Step check_sequence();
  Step check_request();
  Step find_shared_queue();
  Response execute();
  Response repeat();
  Response accept(Response response);
  Response refuse(ResponseKind nak, Reason reason);
  Response refuse_by_rule();
  Response not_ready(Reason reason = {});
  Response drop(DropReason why);
  Response ack() const;

  // responder_receive.cpp
  Response execute_send();
  Step take_receive();
  ReceiveHome receive_home() const { return {home_->target(), receives_, completions_}; }
  Step obey(const ArmedRule& rule);
  bool is_revoked() const { return visit_.is_revoked() || (*home_ && home_->is_revoked()); }
  bool await_receive(const ReceiveView& view);
  Step find_receive_buffers(uint64_t offset, uint64_t length, Pieces& targets);
  Response receive_too_short(uint64_t needed, uint64_t room);
  Response fail_receive(ibv_wc_status status, ResponseKind nak, Reason reason);
  bool complete_receive(ibv_wc_status status, uint32_t length, PieceList riding = {},
                        const iovec& target = {});

  // responder_memory.cpp
  Response execute_write();
  Response execute_read();
  Response execute_atomic();
  Step find_remote_buffer(uint64_t length, iovec& target);
  Response deny_access(Reason reason);
  Step copy(PeerMemory::Way way, PieceList local, PieceList targets, bool is_receive);

  void count(Counter counter) const { sim::count(fabric_, qp_.port, counter); }
  const Behaviour& behaviour() const { return fabric_.behaviour(qp_.port.device); }
  KeyEntry* key_entry(hw::Key key) const {
    return entry_of(fabric_, fabric_.process(home_->target()), key);
  }

  Fabric& fabric_;
  const PeerAccess& visit_;
  QpContext& qp_;
  ResponderState& state_;
  const Request& request_;
  FaultPoint* const receive_point_;
  ReceiveHolder holder_;

  // Where the memory and the receives are. With XRC that is the SRQ's process, not the QP's.
  std::optional<PeerAccess> srq_visit_;
  const PeerAccess* home_;
  uint32_t pd_;
  ReceiveQueueContext* receives_;
  CqBinding* completions_;

  bool careful_ = false;         // the target memory is paged on demand, and may be unmapped
  KeyEntry* landing_ = nullptr;  // the region of the last buffer found
};

}  // namespace sv::sim
