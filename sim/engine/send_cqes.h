// The CQEs of a send queue. On a reliable QP one stands for all that a doorbell has finished.
#pragma once

#include "sim/device/completions.h"
#include "sim/process/process.h"
#include "sim/transport/send_queue.h"

namespace sv::sim {

class SendCqes {
 public:
  SendCqes(Process& process, QpContext& qp, transport::SendQueue& queue)
      : fabric_(process.fabric()), self_(process.id()), qp_(qp), queue_(queue) {}

  void update_attributes();
  // After SendQueue::halt(): nothing is owed for what was posted.
  void reset();
  bool has_covered_all() const { return covered_ == queue_.posted; }

  // Around all that sends, so that a reply cannot complete before its cause: see CqReader.
  class Burst {
   public:
    explicit Burst(SendCqes& cqes) : cqes_(cqes) {
      cqes.step_burst();
      if (cqes.shares_cq_) cqes.note_ring_position();
    }
    Burst(const Burst&) = delete;
    Burst& operator=(const Burst&) = delete;
    ~Burst() {
      cqes_.write_pending();
      cqes_.position_.reset();
      cqes_.step_burst();
    }

   private:
    SendCqes& cqes_;
  };

  void complete(hw::WqeOffset offset) {
    const uint32_t packets = queue_.progress(offset).packets;
    uncovered_psns_ += packets;
    if (!queue_.wqe(offset).signaled) return;
    if (!is_cumulative(packets)) return write_alone(offset);
    ++pending_completions_;
    last_pending_ = offset;
  }
  void write_pending() {
    if (pending_completions_ == 0) return;
    write(last_pending_, hw::CqeKind::send_by_psn, IBV_WC_SUCCESS,
          std::exchange(pending_completions_, 0));
  }
  // Also stops the QP.
  void fail(hw::WqeOffset offset, ibv_wc_status status);
  // Writes a CQE for unsignaled WRs that have finished.
  void cover_finished();

 private:
  // Past this the PSNs that a cumulative CQE would cover could wrap, so it names a WQE instead.
  static constexpr uint64_t kMostCoveredPsns = hw::Psn::kWindow / 2;

  bool is_cumulative(uint32_t packets) const {
    return cumulative_ && packets != 0 && uncovered_psns_ <= kMostCoveredPsns;
  }
  void step_burst() {
    auto& bursts = qp_.requester.bursts;
    bursts.store(bursts.load(std::memory_order_relaxed) + 1, std::memory_order_release);
  }
  void note_ring_position();
  void note_overtakers(uint32_t own_position);
  void write_alone(hw::WqeOffset offset);
  void write(hw::WqeOffset offset, hw::CqeKind kind, ibv_wc_status status, uint32_t completions);
  const Behaviour& behaviour() const { return fabric_.behaviour(qp_.port.device); }

  Fabric& fabric_;
  const ProcessId self_;
  QpContext& qp_;
  transport::SendQueue& queue_;
  bool cumulative_ = false;
  bool shares_cq_ = false;            // with the QP's receives
  std::optional<uint32_t> position_;  // the CQ's next, when this burst began
  hw::WqeOffset covered_;             // by a CQE
  uint32_t pending_completions_ = 0;  // that one cumulative CQE is to stand for
  hw::WqeOffset last_pending_;
  uint64_t uncovered_psns_ = 0;
};

}  // namespace sv::sim
