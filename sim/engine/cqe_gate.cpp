#include "sim/engine/cqe_gate.h"

#include "sim/config/opcodes.h"
#include "sim/device/completions.h"
#include "sim/faults/actions.h"
#include "sim/os/hash.h"

namespace sv::sim {
namespace {

constexpr Duration kRuleBound = std::chrono::milliseconds(50);
constexpr Duration kProfileBound = std::chrono::milliseconds(1);

// It takes no room in the CQ, as the device never wrote it.
hw::Cqe forged(hw::Cqe cqe, bool stale) {
  cqe.completions = 0;
  if (stale) cqe.key ^= hw::Psn::kWindow;  // far from any offset, PSN or tag that is in use
  return cqe;
}

}  // namespace

CqeGate::CqeGate(Process& process, std::shared_ptr<Shared<CqContext>> cq, Outlet& outlet)
    : process_(process),
      cq_(std::move(cq)),
      outlet_(outlet),
      always_needed_(process.fabric().behaviour((*cq_)->device).receive_before_send ||
                     is_random(process.fabric().config().schedule)) {}

void CqeGate::pass(const hw::Cqe& cqe, const CqMember& member) {
  if (cqe.is_terminal() || member.qp == nullptr) return forward(cqe);
  const Firing rule = decide(cqe, member);
  const Action action = rule ? rule->action : Action::fail;
  if (action == Action::stale) forward(forged(cqe, true));
  if (!rule && !always_needed_ && held_.empty()) {
    outlet_.push_back(cqe);
  } else if (action == Action::delay) {
    forward(cqe, make_hold(std::nullopt, rule->duration.value_or(Duration{}), member));
  } else if (action == Action::hold) {
    Hold hold = make_hold(rule->until, rule->duration.value_or(kRuleBound), member);
    hold.polls = rule->polls;
    forward(cqe, std::move(hold));
  } else {
    forward(cqe, hold_by_profile(cqe, member));
  }
  if (action == Action::duplicate) forward(forged(cqe, false));
  if (is_general(action)) {
    perform(process_, *rule,
            {identity_of(process_.fabric(), process_.id(), *member.qp), process_.id(), member.qp,
             member.is_send ? Queue::send : Queue::recv});
  }
  if (!cqe.is_send() && !held_.contains(cqe.member)) {
    // Only this CQ writes it, and a locked add would keep the reads of the ring from overlapping.
    member.receives_seen->store(*member.receives_seen + 1, std::memory_order_release);
    release(Moment::receive);
  }
}

Firing CqeGate::decide(const hw::Cqe& cqe, const CqMember& member) {
  if (!process_.rules().watches(Point::cqe)) return nullptr;
  const Queue queue = member.is_send ? Queue::send : Queue::recv;
  auto point = points_.find(cqe.member);
  if (point == points_.end()) {
    point = points_
                .try_emplace(cqe.member, process_, Point::cqe,
                             identity_of(process_.fabric(), process_.id(), *member.qp),
                             Direction::out, static_cast<uint32_t>(queue))
                .first;
  }
  return point->second.decide(
      {.kind = static_cast<uint8_t>(queue), .opcode = cqe.opcode, .length = cqe.length});
}

// Nothing orders a QP's two queues, so the reply to a SEND may be seen before the SEND's
// completion.
std::optional<CqeGate::Hold> CqeGate::hold_by_profile(const hw::Cqe& cqe, const CqMember& member) {
  const Fabric& fabric = process_.fabric();
  const QpContext& qp = *member.qp;
  if (!always_needed_ || !cqe.is_send() || cqe.failed() || !info(cqe.opcode).takes_receive ||
      !qp.receives || fabric.at(qp.receives).posted == fabric.at(qp.receives).retired) {
    return std::nullopt;
  }
  if (!fabric.behaviour(qp.port.device).receive_before_send &&
      mix(fabric.config().seed, qp.ordinal, cqe.key - qp.first_send_psn.value()) % 4 != 0) {
    return std::nullopt;
  }
  return make_hold(HoldUntil::receive, kProfileBound, member);
}

CqeGate::Hold CqeGate::make_hold(std::optional<HoldUntil> until, Duration bound,
                                 const CqMember& member) {
  Hold hold{.until = until,
            .deadline = process_.fabric().now() + bound,
            .receives_seen = member.receives_seen,
            .receives_before = *member.receives_seen,
            .alarm = std::make_shared<char>()};
  process_.timers().at(hold.deadline, [&process = process_, alarm = std::weak_ptr(hold.alarm),
                                       weak_cq = std::weak_ptr(cq_)] {
    const auto cq = weak_cq.lock();
    if (cq && !alarm.expired()) notify(process.fabric(), process.id(), **cq, true);
  });
  return hold;
}

void CqeGate::forward(const hw::Cqe& cqe, std::optional<Hold> hold) {
  if (!hold && !held_.contains(cqe.member)) return outlet_.push_back(cqe);
  held_[cqe.member].push_back({cqe, std::move(hold)});
}

bool CqeGate::is_over(Hold& hold, Moment moment, Time now) {
  if (moment == Moment::teardown || now >= hold.deadline) return true;
  if (hold.until == HoldUntil::arm) return moment == Moment::arming;
  if (hold.until == HoldUntil::polls) return moment == Moment::poll && hold.polls-- == 0;
  return hold.until == HoldUntil::receive &&
         (moment == Moment::receive || *hold.receives_seen != hold.receives_before);
}

void CqeGate::release(Moment moment, std::optional<uint32_t> only_member) {
  if (held_.empty()) return;
  const Time now = process_.fabric().now();
  for (auto entry = held_.begin(); entry != held_.end();) {
    auto& [member, queue] = *entry;
    if (only_member.value_or(member) == member) {
      for (Held& held : queue) {
        if (held.hold && is_over(*held.hold, moment, now)) held.hold.reset();
      }
    }
    for (; !queue.empty() && !queue.front().hold; queue.pop_front()) {
      outlet_.push_back(queue.front().cqe);
    }
    entry = queue.empty() ? held_.erase(entry) : std::next(entry);
  }
}

}  // namespace sv::sim
