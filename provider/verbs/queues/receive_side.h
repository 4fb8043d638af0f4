// A QP's receives: a queue of its own, or its tie to an SRQ.
#pragma once

#include "provider/verbs/queues/srq.h"
#include "shadow/receive_queue.h"

namespace sv::provider {

class ReceiveSide {
 public:
  ReceiveSide(const Object& owner, sim::QpContext& qp, Use<Cq> cq, Use<Srq> srq,
              const ibv_qp_cap& sizes, std::atomic<uint32_t>& receives_seen, WorkInFlight* checks);
  ReceiveSide(const ReceiveSide&) = delete;
  ReceiveSide& operator=(const ReceiveSide&) = delete;
  // This and reset() are for a QP in RESET that no responder is inside.
  ~ReceiveSide();
  void reset();

  int post(ibv_recv_wr* list, ibv_recv_wr** bad);
  void save_completions() { cq_->save_completions(qp_.receive_completions); }

  uint32_t outstanding() const { return own_ ? own_->shadow.entries().size() : 0; }
  void note_error();
  bool uses(const Object& other) const { return cq_.is(other) || srq_.is(other); }

 private:
  struct OwnQueue {
    OwnQueue(sim::Process& process, const sim::QpContext& qp, const ibv_qp_cap& sizes)
        : device(process, sizes.max_recv_wr, sizes.max_recv_sge, qp.pd, false),
          shadow(qp.qpn, sizes.max_recv_wr),
          wqes(process.fabric(), device.context()) {}

    sim::ReceiveQueue device;
    shadow::ReceiveQueue shadow;
    const sim::ReceiveView wqes;
  };

  void post_one(const ibv_recv_wr& wr);
  void check_state(ibv_qp_state state);
  void observe(const ibv_recv_wr& wr);
  std::optional<uint32_t> halt();
  uint32_t release_held();
  void return_held_to_srq();

  sim::Process& process_;
  const sim::Behaviour& behaviour_;
  sim::QpContext& qp_;
  const Use<Cq> cq_;
  const Use<Srq> srq_;
  const uint32_t max_sge_;
  CallPoint posts_;
  std::mutex mutex_;
  std::optional<OwnQueue> own_;
  std::optional<shadow::SharedReceiver> shared_;
  std::optional<uint32_t> stranded_from_;  // where a device does not flush what is posted in ERR
  CqRoom::Share share_;
  std::unique_ptr<PostedReceives> own_checks_;
  PostedReceives* checks_ = nullptr;  // those, or the SRQ's
};

}  // namespace sv::provider
