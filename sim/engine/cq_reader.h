// The owner's side of a CQ: it gives the hardware CQEs in order.
//
// A sender wakes its peer before it writes its own CQE, so if it loses its processor there, the
// reply gets into the ring first. We undo that: a receive waits for the end of its QP's burst, and
// a send CQE has, in place of a payload's address, how many entries came in during its burst.
#pragma once

#include <algorithm>

#include "sim/device/completions.h"
#include "sim/engine/cqe_gate.h"

namespace sv::sim {

// The caller holds the CQ's lock for all but is_quiet(), and no QP's.
class CqReader {
 public:
  CqReader(Process& process, uint32_t device, uint32_t capacity);

  CqContext& context() const { return context_; }
  Ref<CqContext> ref() const { return shared_->ref(); }

  void attach(uint32_t member, CqMember details);
  void detach(uint32_t member);

  // True if there is surely nothing to read. It takes no lock and writes nothing.
  bool is_quiet() const {
    const uint64_t front =
        watched_.load(std::memory_order_acquire)->load(std::memory_order_acquire);
    return front >> 32 != awaited_lap_.load(std::memory_order_acquire) &&
           context_.attention.load(std::memory_order_acquire) == 0;
  }
  bool has_backlog() const { return !backlog_.empty() || gate_.is_holding(); }
  // Of those taken in: whether any yields a completion that was not made by a flush.
  bool has_ready_cqes() const {
    return std::ranges::any_of(backlog_, [](const hw::Cqe& cqe) { return cqe.completions != 0; });
  }

  void begin_poll(uint32_t budget) {
    if (context_.attention.load(std::memory_order_relaxed) != 0 || gate_.is_needed()) [[unlikely]] {
      // Chasing a writer would keep the program from its completions for as long as that sends.
      catch_up(std::max(budget, ring_.tail() - head_));
      gate_.release(CqeGate::Moment::poll);
      use_ring_ = false;
    } else {
      use_ring_ = true;
    }
  }
  bool next(hw::Cqe& cqe) {
    if (backlog_.empty()) [[likely]] {
      if (!use_ring_ || !read_ring(cqe)) return false;
      if (!may_be_early(cqe)) [[likely]]
        return true;
      arrivals_.push_back(cqe);
      drain_ring();
      if (backlog_.empty()) return false;
    }
    cqe = backlog_.front();
    backlog_.pop_front();
    return true;
  }
  void end_poll(uint32_t freed_room);

  // False if it was armed already, so that no further event is owed.
  bool arm(Arming arming);

  // Takes in all that the device has written, which lands the payloads scattered to CQEs.
  void catch_up(uint32_t most = UINT32_MAX);

  // Queues a terminal CQE behind all that is written so far.
  void terminate(uint32_t member);

  // Lets a queue's held CQEs go, or removes all its CQEs and shows each to `removed`.
  void release_held(uint32_t member);
  void purge(uint32_t member, const std::function<void(const hw::Cqe&)>& removed);

  // Throws if the unpolled completions would not fit.
  void resize(uint32_t capacity);

  // Has each payload's target checked before it is copied there.
  std::function<bool(uint64_t address, uint32_t length)> may_land;

 private:
  Shared<RingHeader> make_ring(uint32_t capacity);
  bool read_ring(hw::Cqe& cqe);
  void land(const CqEntry& entry);
  void sign_receipt(const hw::Cqe& cqe) const;
  const QpContext* receiver_of(const hw::Cqe& cqe) const {
    return cqe.kind == hw::CqeKind::receive && cqe.member < members_.size()
               ? members_[cqe.member].qp
               : nullptr;
  }
  bool may_be_early(const hw::Cqe& cqe) const {
    const QpContext* qp = receiver_of(cqe);
    return qp != nullptr && (qp->requester.bursts % 2 != 0 || context_.has_late_sends);
  }
  void arrive(const hw::Cqe& cqe);
  bool wait_for_writer();
  void drain_ring(uint32_t most = UINT32_MAX);
  void admit(const hw::Cqe& cqe);
  void fetch_terminals();
  void watch_front();

  Process& process_;
  const std::shared_ptr<Shared<CqContext>> shared_;
  CqContext& context_;
  Shared<RingHeader> ring_memory_;
  CqRing ring_;
  uint32_t head_ = 0;
  uint32_t capacity_;
  bool use_ring_ = true;
  std::atomic<const std::atomic<uint64_t>*> watched_;
  std::atomic<uint32_t> awaited_lap_;
  std::vector<CqMember> members_;
  uint64_t overtakers_ = 0;        // of the CQE last read, if it is a send
  std::vector<hw::Cqe> arrivals_;  // while the ring is being drained
  std::deque<hw::Cqe> backlog_;    // read from the ring, and still taking their room in it
  CqeGate gate_;
};

}  // namespace sv::sim
