#include "sim/engine/cq_reader.h"

#include "sim/log/event_log.h"
#include "sim/os/error.h"
#include "sim/os/sanitizer.h"
#include "sim/process/registration.h"

namespace sv::sim {
namespace {

// A writer needs nanoseconds between claiming and publishing; past this it is not running.
constexpr Duration kWriterPatience = std::chrono::microseconds(50);

// The sender is another thread of ours. The bound is for one that a debugger holds.
void await_end_of_burst(const QpContext& qp) {
  constexpr int kSpins = 256;
  constexpr int kSleeps = 10000;
  const uint32_t burst = qp.requester.bursts;
  for (int round = 0; burst % 2 != 0 && qp.requester.bursts == burst && round < kSleeps; ++round)
    round < kSpins ? os::relax() : os::sleep_for(std::chrono::microseconds(20));
}

std::shared_ptr<Shared<CqContext>> make_context(Process& process, uint32_t device) {
  auto context = std::make_shared<Shared<CqContext>>(process.arena());
  (*context)->device = static_cast<uint16_t>(device);
  (*context)->payloads = process.payloads().ref();
  (*context)->ordinal = ++cqs_made();
  return context;
}

}  // namespace

CqReader::CqReader(Process& process, uint32_t device, uint32_t capacity)
    : process_(process),
      shared_(make_context(process, device)),
      context_(**shared_),
      ring_memory_(make_ring(capacity)),
      ring_(process.fabric(), ring_memory_.ref()),
      capacity_(capacity),
      gate_(process, shared_, backlog_) {
  context_.capacity = capacity;
  context_.ring = ring_memory_.ref();
  watch_front();
}

Shared<RingHeader> CqReader::make_ring(uint32_t capacity) {
  Shared<RingHeader> memory(process_.arena(), CqRing::bytes_for(capacity + kSpareCqSlots));
  CqRing::format(*memory, capacity + kSpareCqSlots);
  memory->limit = capacity;
  return memory;
}

void CqReader::attach(uint32_t member, CqMember details) {
  if (member >= members_.size()) members_.resize(member + 1);
  members_[member] = std::move(details);
}

void CqReader::detach(uint32_t member) {
  members_[member] = {};
  gate_.forget(member);
}

void CqReader::watch_front() {
  awaited_lap_.store(ring_.next_lap(head_), std::memory_order_release);
  watched_.store(&ring_.watch(head_), std::memory_order_release);
}

void CqReader::end_poll(uint32_t freed_room) {
  if (freed_room != 0) ring_.give_room(freed_room);
  watch_front();
}

inline void CqReader::sign_receipt(const hw::Cqe& cqe) const {
  QpContext* const qp = cqe.member < members_.size() ? members_[cqe.member].qp : nullptr;
  if (qp != nullptr) qp->receipt.store(cqe.key + 1, std::memory_order_release);
}

inline void CqReader::land(const CqEntry& entry) {
  const uint64_t address = entry.address();
  const uint32_t length = entry.length();
  PayloadBuffers& buffers = *process_.payloads();
  const bool is_long = length > CqEntry::kPayloadBytes;
  if (!may_land || may_land(address, length)) {
    std::memcpy(reinterpret_cast<void*>(address),
                is_long ? buffers[entry.buffer] : entry.payload.data(), length);
  }
  if (is_long) buffers.give_back(entry.buffer);
}

bool CqReader::read_ring(hw::Cqe& cqe) {
  for (uint32_t skipped = 0; skipped <= ring_.size(); ++skipped) {
    CqRing::Front front = ring_.front(head_);
    if (front == CqRing::Front::empty) return false;
    if (front == CqRing::Front::ready ||
        (front == CqRing::Front::being_written && wait_for_writer())) {
      os::happens_after(&context_);
      const CqEntry& entry = ring_[head_++];
      cqe = entry.cqe;
      if (cqe.kind == hw::CqeKind::receive) sign_receipt(cqe);
      overtakers_ = entry.address();
      if (entry.length() != 0) land(entry);
      return true;
    }
    ring_.abandon(head_);
    if (ring_.front(head_) == CqRing::Front::ready) continue;
    ++head_;
    ring_.give_room(1);
  }
  return false;
}

bool CqReader::wait_for_writer() {
  Time give_up = kNever;
  for (uint32_t spins = 1; ring_.front(head_) == CqRing::Front::being_written; ++spins) {
    os::relax();
    if (spins % 64 != 0) continue;
    const Time now = os::monotonic_time();
    if (now > give_up) return false;
    give_up = std::min(give_up, now + kWriterPatience);
  }
  return ring_.front(head_) == CqRing::Front::ready;
}

void CqReader::admit(const hw::Cqe& cqe) {
  if (gate_.is_needed() && cqe.member < members_.size() &&
      members_[cqe.member].binding != nullptr) {
    return gate_.pass(cqe, members_[cqe.member]);
  }
  backlog_.push_back(cqe);
}

void CqReader::arrive(const hw::Cqe& cqe) {
  arrivals_.push_back(cqe);
  if (!cqe.is_send() || overtakers_ == 0) return;
  const auto count = static_cast<ptrdiff_t>(std::min<uint64_t>(overtakers_ + 1, arrivals_.size()));
  // Only the send moves, and past none of its own queue, so every queue keeps its order.
  const auto last = arrivals_.end() - 1;
  auto place = last;
  for (auto other = last; other != arrivals_.end() - count && (--other)->member != cqe.member;) {
    if (!other->is_send() && other->source_qpn != cqe.local_qpn) place = other;
  }
  std::rotate(place, last, arrivals_.end());
}

void CqReader::drain_ring(uint32_t most) {
  size_t settled = 0;
  do {
    hw::Cqe cqe{};
    for (uint32_t left = std::min(most, ring_.size()); left > 0 && read_ring(cqe); --left)
      arrive(cqe);
    if (settled == arrivals_.size()) break;
    const QpContext* previous = nullptr;
    for (const hw::Cqe& arrival : arrivals_) {
      const QpContext* qp = receiver_of(arrival);
      if (qp != nullptr && qp != std::exchange(previous, qp)) await_end_of_burst(*qp);
    }
    settled = arrivals_.size();
    most = UINT32_MAX;
  } while (settled <= ring_.size() && context_.has_late_sends &&
           context_.has_late_sends.exchange(false));
  for (const hw::Cqe& arrival : arrivals_) admit(arrival);
  arrivals_.clear();
  watch_front();
}

void CqReader::catch_up(uint32_t most) {
  drain_ring(most);
  if (context_.attention != 0) fetch_terminals();
}

void CqReader::fetch_terminals() {
  for (uint64_t words = context_.attention.exchange(0); words != 0; words &= words - 1) {
    const uint32_t word = std::countr_zero(words);
    for (uint64_t bits = context_.attention_bits[word].exchange(0); bits != 0; bits &= bits - 1) {
      for (uint32_t member = word * 64 + std::countr_zero(bits); member < members_.size();
           member += CqContext::kAttentionBits) {
        CqBinding* binding = members_[member].binding;
        if (binding != nullptr && binding->terminal_due) terminate(member);
      }
    }
  }
}

void CqReader::terminate(uint32_t member) {
  const CqMember& queue = members_[member];
  queue.binding->terminal_due = false;
  if (!queue.halt) return;
  const std::optional<uint32_t> key = queue.halt();
  if (!key) return;
  drain_ring();
  const hw::CqeKind kind =
      queue.is_send ? hw::CqeKind::send_terminal : hw::CqeKind::receive_terminal;
  log_event(process_.fabric(), process_.id(), *queue.qp,
            {.kind = EventKind::cqe, .code = static_cast<uint8_t>(kind), .offset = *key});
  admit({.member = member,
         .generation = queue.binding->generation,
         .key = *key,
         .local_qpn = queue.qp->qpn,
         .kind = kind});
}

bool CqReader::arm(Arming arming) {
  if (gate_.is_needed()) {
    catch_up();
    gate_.release(CqeGate::Moment::arming);
  }
  log_event(
      process_.fabric(),
      {.kind = EventKind::arm, .subject = {process_.record().order}, .count = context_.ordinal});
  if (arming == Arming::any) return !is_armed(context_.arming.exchange(arming));
  // Asking for solicited events does not narrow a request for any. The order is that of a firing.
  return std::ranges::any_of(std::array{Arming::firing, Arming::none}, [&](Arming unarmed) {
    return context_.arming.compare_exchange_strong(unarmed, arming);
  });
}

void CqReader::release_held(uint32_t member) {
  catch_up();
  gate_.release(CqeGate::Moment::teardown, member);
}

void CqReader::purge(uint32_t member, const std::function<void(const hw::Cqe&)>& removed) {
  drain_ring();
  gate_.release(CqeGate::Moment::teardown, member);
  members_[member].binding->terminal_due = false;
  std::erase_if(backlog_, [&](const hw::Cqe& cqe) {
    if (cqe.member != member) return false;
    removed(cqe);
    if (cqe.completions != 0) ring_.give_room(cqe.completions);
    return true;
  });
}

void CqReader::resize(uint32_t capacity) {
  const auto unpolled = [&] { return capacity_ - std::min(capacity_, ring_.limit() - head_); };
  drain_ring();
  if (unpolled() > capacity) {
    refuse(EINVAL, "the CQ holds ", counted(unpolled(), "completion"), ", more than the ", capacity,
           " asked for");
  }
  Shared<RingHeader> memory = make_ring(capacity);
  context_.resizing = true;
  context_.ring = memory.ref();
  // Writers that found the old ring finish there. Our own requesters write without a PeerAccess,
  // and each is past its write once its lock has been free.
  process_.synchronize();
  for (const CqMember& member : members_) {
    if (member.pass_lock) member.pass_lock();
  }
  drain_ring();
  context_.resizing = false;
  const uint32_t carried_over = unpolled();
  ring_.seal(head_);
  ring_ = CqRing(process_.fabric(), memory.ref());
  ring_.charge(carried_over);
  head_ = 0;
  context_.capacity = capacity_ = capacity;
  watch_front();
  ring_memory_ = std::move(memory);
}

}  // namespace sv::sim
