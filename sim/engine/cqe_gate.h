// Where CQEs are held back, repeated or forged on their way to the poller, by rules, by the
// profile or by the random schedule. A held CQE keeps the later ones of its queue behind it.
#pragma once

#include <deque>
#include <map>

#include "sim/fabric/contexts.h"
#include "sim/faults/fault_point.h"
#include "sim/process/process.h"

namespace sv::sim {

// A queue that completes on a CQ, as the device's side of that CQ knows it.
struct CqMember {
  CqBinding* binding = nullptr;
  QpContext* qp = nullptr;  // null for an XRC SRQ
  bool is_send = false;
  // Waits until the device has stopped on the queue, and gives the key of its terminal CQE; none
  // if the queue is running after all.
  std::function<std::optional<uint32_t>()> halt;
  std::function<void()> pass_lock;                 // takes the requester's lock and lets it go
  std::atomic<uint32_t>* receives_seen = nullptr;  // shared by the two queues of a QP
};

class CqeGate {
 public:
  using Outlet = std::deque<hw::Cqe>;

  CqeGate(Process& process, std::shared_ptr<Shared<CqContext>> cq, Outlet& outlet);

  bool is_needed() {
    return always_needed_ || !held_.empty() || process_.rules().watches(Point::cqe);
  }
  bool is_holding() const { return !held_.empty(); }

  void pass(const hw::Cqe& cqe, const CqMember& member);

  enum class Moment : uint8_t { poll, arming, receive, teardown };
  void release(Moment moment, std::optional<uint32_t> only_member = std::nullopt);
  void forget(uint32_t member) { points_.erase(member); }

 private:
  struct Hold {
    std::optional<HoldUntil> until;  // none: only the deadline ends it
    Time deadline{};
    uint32_t polls = 0;
    const std::atomic<uint32_t>* receives_seen = nullptr;
    uint32_t receives_before = 0;
    std::shared_ptr<void> alarm;  // the timer fires the CQ only while this lives
  };
  struct Held {
    hw::Cqe cqe;
    std::optional<Hold> hold;
  };

  Firing decide(const hw::Cqe& cqe, const CqMember& member);
  std::optional<Hold> hold_by_profile(const hw::Cqe& cqe, const CqMember& member);
  Hold make_hold(std::optional<HoldUntil> until, Duration bound, const CqMember& member);
  static bool is_over(Hold& hold, Moment moment, Time now);
  void forward(const hw::Cqe& cqe, std::optional<Hold> hold = std::nullopt);

  Process& process_;
  const std::shared_ptr<Shared<CqContext>> cq_;
  Outlet& outlet_;
  const bool always_needed_;
  std::map<uint32_t, std::deque<Held>> held_;  // by member
  std::map<uint32_t, FaultPoint> points_;
};

}  // namespace sv::sim
