// A CQ with more work outstanding than it can hold. It overruns only when the poller falls behind,
// which tests seldom bring about.
#pragma once

#include "sim/fabric/contexts.h"
#include "sim/process/process.h"

namespace sv::provider {

class CqRoom {
 public:
  // The completions that one queue is owed.
  using Share = std::atomic<uint32_t>;

  CqRoom(sim::Process& process, const sim::CqContext& cq) : process_(process), cq_(cq) {}

  // For a WR that will complete even if it succeeds.
  void take(Share& share, const sim::QpContext& qp) {
    ++share;
    if (++owed_ > cq_.capacity) [[unlikely]]
      report(qp);
  }

  void give_back(Share& share, uint32_t completions) {
    const uint32_t freed = std::min(completions, share.load(std::memory_order_relaxed));
    if (freed == 0) return;
    share -= freed;
    owed_ -= freed;
  }

 private:
  void report(const sim::QpContext& qp);

  sim::Process& process_;
  const sim::CqContext& cq_;
  std::atomic<uint32_t> owed_ = 0;
  std::atomic<bool> reported_ = false;
};

}  // namespace sv::provider
