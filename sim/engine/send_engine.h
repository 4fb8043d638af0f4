// The device's side of a send queue: its doorbell, its changes of state and its timer. It decides
// when the transport runs.
#pragma once

#include <mutex>

#include "sim/engine/fast_path.h"
#include "sim/engine/transmitter.h"

namespace sv::sim {

// The owner holds mutex() around every call but the overrides, and keeps the object by a shared
// pointer.
class SendEngine final : public Doorbell,
                         public ResponseTaker,
                         public std::enable_shared_from_this<SendEngine> {
 public:
  SendEngine(Process& process, QpContext& qp, uint32_t capacity, uint32_t wqe_bytes);

  std::mutex& mutex() { return mutex_; }

  // The poster writes WQEs from end() on, and the doorbell hands them over.
  hw::WqeOffset end() const { return queue_.posted; }
  hw::SendWqe& wqe(hw::WqeOffset offset) const { return queue_.wqe(offset); }
  // The PSN that the next WQE starts at, and how many one takes.
  hw::Psn end_psn() const { return queue_.posted_psn; }
  uint32_t packets_of(const hw::SendWqe& wqe) const {
    return transport::packets_of(wqe, queue_.attributes.service, queue_.attributes.mtu);
  }
  void ring(uint32_t count);
  void ring_late() override;
  void take(const ib::Packet& response) override;
  void act() override;

  // Changes of state. start() takes the attributes from the QP's context.
  void start();
  void update_attributes();
  void drain(bool with_event);
  bool is_draining() const { return draining_; }
  void resume();
  // Gives up all posted work, and gives the offset after it.
  hw::WqeOffset halt();

  void cover_finished() { cqes_.cover_finished(); }
  hw::WqeOffset oldest_unfinished() const { return queue_.oldest; }
  // Does all that can be done now.
  void run();

  // For checks: where a WQE was posted.
  Frame& site_of(hw::WqeOffset offset) { return transmitter_.site_of(offset); }

 private:
  uint32_t take_fast_path(uint32_t count);
  void announce_flushes();
  bool puts_off();
  void set_timer(Time due);
  const Behaviour& behaviour() const { return fabric_.behaviour(qp_.port.device); }

  Process& process_;
  Fabric& fabric_;
  QpContext& qp_;
  std::mutex mutex_;
  transport::SendQueue queue_;
  SendCqes cqes_;
  net::Link link_;
  Transmitter transmitter_;
  FastPath fast_path_;
  const bool is_ever_lazy_;
  const bool has_fast_path_;
  bool draining_ = false;
  bool drain_event_ = false;
  bool doorbell_put_off_ = false;
  uint64_t doorbells_ = 0;
  Time timer_ = kNever;
};

}  // namespace sv::sim
