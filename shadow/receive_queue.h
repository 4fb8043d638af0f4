// The shadow receive queue of a QP that has its own.
#pragma once

#include "shadow/ring.h"
#include "shadow/work_queue.h"

namespace sv::shadow {

class ReceiveQueue final : public WorkQueue {
 public:
  ReceiveQueue(hw::Qpn qpn, uint32_t capacity, hw::WqeOffset first = {})
      : qpn_(qpn), ring_(capacity, first) {}

  uint32_t room() const { return ring_.room(); }
  void post(uint64_t wr_id) { ring_.push(wr_id); }
  const Ring<uint64_t>& entries() const { return ring_; }

  // A receive CQE names exactly the oldest entry.
  bool match(const hw::Cqe& cqe) override {
    const hw::WqeOffset named(cqe.key);
    return ring_.flush_pending() == 0 && ring_.holds(named) &&
           (named == ring_.oldest() || cqe.follows_loss);
  }

  bool retire(const hw::Cqe& cqe, Completion& completion) override {
    if (cqe.follows_loss) ring_.drop_until(hw::WqeOffset(cqe.key));
    completion = {.wr_id = ring_.pop(),
                  .status = static_cast<ibv_wc_status>(cqe.status),
                  .qpn = qpn_,
                  .cqe = &cqe,
                  .end = ring_.oldest()};
    return true;
  }

  bool is_walking() const override { return false; }

  void halt(const hw::Cqe& terminal) override { ring_.flush_until(hw::WqeOffset(terminal.key)); }

  bool flush(Completion& completion) override {
    if (ring_.flush_pending() == 0) return false;
    completion = {.wr_id = ring_.pop_flushed(),
                  .status = IBV_WC_WR_FLUSH_ERR,
                  .qpn = qpn_,
                  .end = ring_.oldest()};
    return true;
  }

  void clear() override { ring_.clear(); }

 private:
  const hw::Qpn qpn_;
  Ring<uint64_t> ring_;
};

}  // namespace sv::shadow
