// A QP's sends: the shadow queue, and the engine behind it.
#pragma once

#include "provider/verbs/completion/cq.h"
#include "provider/verbs/queues/wqe_writer.h"
#include "shadow/send_queue.h"
#include "sim/device/qp_attributes.h"
#include "sim/engine/send_engine.h"
#include "sim/log/stack.h"

namespace sv::provider {

class SendSide {
 public:
  SendSide(const Object& owner, sim::QpContext& qp, Use<Cq> cq, const ibv_qp_cap& sizes,
           bool signals_all, std::atomic<uint32_t>& receives_seen, WorkInFlight* checks);
  SendSide(const SendSide&) = delete;
  SendSide& operator=(const SendSide&) = delete;
  ~SendSide();

  enum class Origin : uint8_t {
    list,      // ibv_post_send: the WRs before a bad one stand
    batch,     // ibv_wr_complete: all or none
    bind_verb  // ibv_bind_mw
  };
  // Gives the errno.
  int post(ibv_send_wr* list, ibv_send_wr** bad, Origin origin);

  // A move to RTS or SQD.
  void change(const sim::QpChange& change);
  // The device sends no more. Then, for RESET, the WRs are dropped.
  // Does now what the schedule had put off.
  void send_posted() { engine_->ring_late(); }
  void halt();
  void reset();
  void save_completions() { cq_->save_completions(qp_.send_completions); }

  bool is_draining();
  // The WRs whose completion the program could still be waiting for.
  uint32_t outstanding();
  bool uses(const Object& other) const { return cq_.is(other); }

 private:
  void write_wqes(ibv_send_wr*& wr, const ibv_send_wr* end, Origin origin, uint32_t& count);
  void ring(const ibv_send_wr* list, uint32_t count);
  void check_state(ibv_qp_state state) const;
  [[noreturn]] void refuse_full() const;
  void observe(const ibv_send_wr& wr, hw::WqeOffset offset);
  void free_finished_slots();
  std::optional<uint32_t> halt_if_failed();
  void leave_sqe(const sim::QpChange& change);

  sim::Process& process_;
  const sim::Behaviour& behaviour_;
  sim::QpContext& qp_;
  const Use<Cq> cq_;
  const WqeWriter writer_;
  CallPoint posts_;
  const std::shared_ptr<sim::SendEngine> engine_;  // its lock is the poster's
  shadow::SendQueue shadow_;
  hw::WqeOffset flushed_until_;
  WorkInFlight* const checks_;
  CqRoom::Share share_;
};

}  // namespace sv::provider
