#include "model.h"

#include <rapidcheck.h>

namespace sv::shadow {
namespace {

bool is_reliable(uint32_t qp) { return qp % 2 == 0; }
bool uses_srq(uint32_t qp) { return qp >= 2; }

}  // namespace

Model::Model(uint32_t lead) : lead_(lead) {
  for (uint32_t qp = 0; qp < kQps; ++qp) create(qp);
}

void Model::create(uint32_t qp) {
  const hw::WqeOffset first(0 - lead_);
  Qp& made = qps_[qp] = {.sends = {.next_offset = first.value()},
                         .receives = {.next_offset = first.value()},
                         .next_psn = hw::Psn(0 - lead_)};
  made.sq = std::make_unique<SendQueue>(hw::Qpn(qp), kCapacity, first);
  made.sends.membership = cq_.attach(*made.sq);
  if (uses_srq(qp)) {
    made.sharer = std::make_unique<SharedReceiver>(srq_);
    made.receives.membership = cq_.attach(*made.sharer);
  } else {
    made.rq = std::make_unique<ReceiveQueue>(hw::Qpn(qp), kCapacity, first);
    made.receives.membership = cq_.attach(*made.rq);
  }
}

void Model::write(uint32_t qp, hw::CqeKind kind, uint32_t key, size_t completions,
                  ibv_wc_status status) {
  hw::Cqe cqe{.key = key,
              .local_qpn = hw::Qpn(qp),
              .completions = static_cast<uint16_t>(completions),
              .kind = kind,
              .status = static_cast<uint8_t>(status)};
  const Queue& queue = cqe.is_send() ? qps_[qp].sends : qps_[qp].receives;
  cqe.member = queue.membership.member;
  cqe.generation = queue.membership.generation;
  room_taken_ += completions;
  device_.unread.push_back(cqe);
  history_.push_back(cqe);
}

void Model::post_send(uint32_t qp, uint32_t packets, bool signaled) {
  Qp& own = qps_[qp];
  if (own.sq->room() == 0) return;
  if (!is_reliable(qp)) packets = 1;
  const uint64_t wr_id = ++last_wr_id_;
  own.sq->post({wr_id, 0, own.next_psn, packets, hw::Opcode::send, signaled});
  own.sends.uncovered.push_back({wr_id, own.sends.next_offset++, own.next_psn, packets, signaled});
  own.next_psn = own.next_psn + packets;
  if (own.state != IBV_QPS_RTS) halt(qp, hw::CqeKind::send_terminal);
}

void Model::post_receive(uint32_t qp) {
  Qp& own = qps_[qp];
  if ((uses_srq(qp) ? srq_.room() : own.rq->room()) == 0) return;
  const uint64_t wr_id = ++last_wr_id_;
  if (uses_srq(qp)) return shared_receives_.push_back({wr_id, srq_.post(wr_id)});
  own.rq->post(wr_id);
  own.receives.uncovered.push_back({wr_id, own.receives.next_offset++});
  if (own.state == IBV_QPS_ERR) halt(qp, hw::CqeKind::receive_terminal);
}

// One CQE for the oldest `count` sends. By PSN, it names the given packet of the last of them.
void Model::cover(uint32_t qp, uint32_t count, ibv_wc_status last_status, uint32_t packet) {
  Qp& own = qps_[qp];
  const Posted last = own.sends.uncovered[count - 1];
  const size_t due_before = own.sends.due.size();
  for (uint32_t left = count; left > 0; --left, own.sends.uncovered.pop_front()) {
    const Posted& send = own.sends.uncovered.front();
    const ibv_wc_status status = left == 1 ? last_status : IBV_WC_SUCCESS;
    if (send.signaled || status != IBV_WC_SUCCESS) own.sends.due.push_back({send.wr_id, status});
  }
  own.executed -= count;
  const bool by_psn = is_reliable(qp) && last.packets != 0;
  write(qp, by_psn ? hw::CqeKind::send_by_psn : hw::CqeKind::send_by_offset,
        by_psn ? (last.first_psn + packet).value() : last.key, own.sends.due.size() - due_before,
        last_status);
}

void Model::finish_sends(uint32_t qp, uint32_t count, bool acknowledge_unsignaled) {
  Qp& own = qps_[qp];
  const std::deque<Posted>& sends = own.sends.uncovered;
  if (own.state != IBV_QPS_RTS) return;
  uint32_t to_acknowledge = 0;
  const auto acknowledge = [&] {
    if (to_acknowledge == 0) return;
    // An ACK from the middle of the next message covers no more than one from before it.
    const bool next_is_long = to_acknowledge < sends.size() && sends[to_acknowledge].packets > 1;
    const uint32_t packet = sends[to_acknowledge - 1].packets - (next_is_long ? 0 : 1);
    cover(qp, std::exchange(to_acknowledge, 0), IBV_WC_SUCCESS, packet);
  };
  for (; count > 0 && own.executed < sends.size(); --count) {
    const Posted send = sends[own.executed++];
    if (is_reliable(qp) && send.packets != 0) {
      if (send.signaled || acknowledge_unsignaled) to_acknowledge = own.executed;
    } else if (send.signaled) {
      acknowledge();
      cover(qp, own.executed, IBV_WC_SUCCESS, 0);
    }
  }
  acknowledge();
}

void Model::fail_send(uint32_t qp, uint32_t packet) {
  Qp& own = qps_[qp];
  const std::deque<Posted>& sends = own.sends.uncovered;
  if (own.state != IBV_QPS_RTS || own.executed == sends.size()) return;
  // A NAK also acknowledges the messages before the one that it names, signaled or not.
  const auto is_message = [&](uint32_t index) {
    return is_reliable(qp) && index < sends.size() && sends[index].packets != 0;
  };
  if (packet % 2 == 0 && is_message(own.executed) && is_message(own.executed + 1)) ++own.executed;
  const uint32_t packets = std::max(sends[own.executed++].packets, 1U);
  cover(qp, own.executed, IBV_WC_LOC_PROT_ERR, packet / 2 % packets);
  if (is_reliable(qp)) return enter_error(qp);
  own.state = IBV_QPS_SQE;
  halt(qp, hw::CqeKind::send_terminal);
}

void Model::receive(uint32_t qp, uint32_t choice, bool fails) {
  Qp& own = qps_[qp];
  std::deque<Posted>& waiting = uses_srq(qp) ? shared_receives_ : own.receives.uncovered;
  if (own.state == IBV_QPS_ERR || waiting.empty()) return;
  const auto taken = waiting.begin() + static_cast<int>(uses_srq(qp) ? choice % waiting.size() : 0);
  const ibv_wc_status status = fails ? IBV_WC_LOC_LEN_ERR : IBV_WC_SUCCESS;
  own.receives.due.push_back({taken->wr_id, status});
  write(qp, hw::CqeKind::receive, taken->key, 1, status);
  waiting.erase(taken);
  if (fails) enter_error(qp);
}

void Model::halt(uint32_t qp, hw::CqeKind terminal) {
  const bool is_send = terminal == hw::CqeKind::send_terminal;
  Queue& queue = is_send ? qps_[qp].sends : qps_[qp].receives;
  for (const Posted& wr : queue.uncovered) queue.due.push_back({wr.wr_id, IBV_WC_WR_FLUSH_ERR});
  queue.uncovered.clear();
  if (is_send) qps_[qp].executed = 0;
  write(qp, terminal, queue.next_offset);
}

void Model::enter_error(uint32_t qp) {
  Qp& own = qps_[qp];
  if (std::exchange(own.state, IBV_QPS_ERR) == IBV_QPS_ERR) return;
  halt(qp, hw::CqeKind::send_terminal);
  if (!uses_srq(qp)) return halt(qp, hw::CqeKind::receive_terminal);
  // Half the time, the QP had taken a receive for a message that it did not finish.
  if (shared_receives_.size() % 2 == 0)
    return write(qp, hw::CqeKind::receive_terminal, hw::kNoSlot);
  own.receives.due.push_back({shared_receives_.front().wr_id, IBV_WC_WR_FLUSH_ERR});
  write(qp, hw::CqeKind::receive_terminal, shared_receives_.front().key);
  shared_receives_.pop_front();
}

void Model::leave_send_error(uint32_t qp) {
  if (qps_[qp].state == IBV_QPS_SQE) qps_[qp].state = IBV_QPS_RTS;
}

// The QP's unread CQEs stay with the device, so that the CQ has to see that they are stale.
void Model::reset(uint32_t qp, bool destroy) {
  Qp& own = qps_[qp];
  for (const hw::Cqe& cqe : device_.unread) {
    if (own.sharer && cqe.member == own.receives.membership.member) own.sharer->purge(cqe);
  }
  if (destroy) {
    cq_.detach(own.sends.membership.member);
    cq_.detach(own.receives.membership.member);
    return create(qp);
  }
  for (Queue* queue : {&own.sends, &own.receives}) {
    *queue = {.membership = cq_.reset(queue->membership.member), .next_offset = queue->next_offset};
  }
  own.next_psn = hw::Psn(0 - lead_);
  own.executed = 0;
  own.state = IBV_QPS_RTS;
}

void Model::repeat_cqe(uint32_t age) {
  if (history_.empty()) return;
  device_.unread.push_back(history_[history_.size() - 1 - age % history_.size()]);
  device_.unread.back().completions = 0;
}

// A slot is taken until its completion has been polled, and free once all that is due has been.
void Model::check_room(const Qp& qp) const {
  const bool settled = device_.unread.empty() && cq_.is_idle();
  const size_t sends = qp.sends.uncovered.size() + qp.sends.due.size();
  RC_ASSERT(qp.sq->room() <= kCapacity - sends);
  if (settled) RC_ASSERT(qp.sq->room() == kCapacity - sends);
  if (!qp.rq) return;
  RC_ASSERT(qp.rq->room() == kCapacity - qp.receives.uncovered.size() - qp.receives.due.size());
}

std::vector<Seen> Model::poll(uint32_t budget) {
  size_t due = 0;
  for (const Qp& qp : qps_) due += qp.sends.due.size() + qp.receives.due.size();
  std::vector<Seen> seen;
  const uint32_t made = cq_.poll(device_, budget, [&](const Completion& completion) {
    Qp& qp = qps_.at(completion.qpn.value());
    std::deque<Seen>& expected = completion.is_send ? qp.sends.due : qp.receives.due;
    seen.push_back({completion.wr_id, completion.status});
    RC_ASSERT(!expected.empty());
    RC_ASSERT(seen.back() == expected.front());
    expected.pop_front();
  });
  RC_ASSERT(made == seen.size());
  RC_ASSERT(made == std::min<size_t>(budget, due));
  for (const Qp& qp : qps_) check_room(qp);
  return seen;
}

void Model::check_nothing_is_left() {
  RC_ASSERT(poll(1).empty());
  RC_ASSERT(cq_.is_idle());
  RC_ASSERT(srq_.size() == shared_receives_.size());
  RC_ASSERT(cq_.take_freed_room() == room_taken_);
}

}  // namespace sv::shadow
