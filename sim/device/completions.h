// The device's side of a CQ: writing CQEs, firing an armed CQ, overrun.
#pragma once

#include "sim/device/cq_entry.h"
#include "sim/fabric/slot_ring.h"
#include "sim/memory/keys.h"
#include "sim/os/sanitizer.h"

namespace sv::sim {

using CqRing = SlotRing<CqEntry>;

// Beyond a CQ's capacity, in place of slots that writers have claimed and never filled.
inline constexpr uint32_t kSpareCqSlots = 32;

// Writes one CQE, in two steps so that the writer can think again once it has its place.
class CqWriter {
 public:
  enum class Room : uint8_t {
    found,
    lost,     // the CQ is full and lives on without this CQE
    overrun,  // the CQ is dead, and its QPs have been failed
    moving,   // it is being resized: try again
  };

  CqWriter(Fabric& fabric, ProcessId writer, ProcessId owner, CqBinding& binding)
      : fabric_(fabric),
        writer_(writer),
        owner_(owner),
        binding_(binding),
        cq_(fabric.at(binding.cq)),
        ring_ref_(cq_.ring),
        ring_(fabric, ring_ref_) {}

  // Overrun is counted in work completions, so that coalescing hides no undersized CQ.
  Room claim(uint32_t completions = 1) {
    if (completions > 1 && !cq_.overrun && !ring_.take_room(completions - 1)) {
      if (!use_spare_slots(completions)) return find_no_room();
      ring_.charge(completions - 1);
    }
    return try_claim() || claim_spare_slot() ? Room::found : find_no_room();
  }
  // The steps of claim(), for a writer that must know that it still has a right to overrun the CQ.
  bool claim_spare_slot();
  Room find_no_room();
  // For one completion; a full CQ is left as it is.
  bool try_claim() {
    const auto position = cq_.overrun ? std::nullopt : ring_.claim(writer_);
    position_ = position.value_or(0);
    return position.has_value();
  }

  uint32_t position() const { return position_; }
  // Where speed counts, make the CQE in place: a copy stalls, loading wide what was stored narrow.
  CqEntry& entry() const { return ring_[position_]; }
  void cancel() const { ring_.cancel(position_); }

  // Adds the member, the generation and the time to the entry's CQE. False if the poller had given
  // up on us.
  bool publish(bool solicited);

 private:
  bool use_spare_slots(uint32_t needed);

  Fabric& fabric_;
  const ProcessId writer_;
  const ProcessId owner_;
  CqBinding& binding_;
  CqContext& cq_;
  const Ref<RingHeader> ring_ref_;
  const CqRing ring_;
  uint32_t position_ = 0;
};

// For a completion just added. Moderation may put the event off.
void notify(Fabric& fabric, ProcessId owner, CqContext& cq, bool solicited);
// For a completion whose writer was cut off. It may raise an event that was raised already.
void notify_again(Fabric& fabric, ProcessId owner, CqContext& cq);
// Raises the event now, if the CQ is armed.
void fire(Fabric& fabric, ProcessId owner, CqContext& cq);

// Has the owner's next poll fetch the queue's terminal CQE.
void request_terminal(Fabric& fabric, CqBinding& binding);

void overrun_cq(Fabric& fabric, ProcessId owner, Ref<CqContext> cq, const Reason& reason);

inline bool CqWriter::publish(bool solicited) {
  hw::Cqe& written = entry().cqe;
  written.member = binding_.member;
  written.generation = binding_.generation.load(std::memory_order_relaxed);
  if (binding_.lost_cqe.load(std::memory_order_relaxed)) [[unlikely]] {
    written.follows_loss = binding_.lost_cqe.exchange(false);
  }
  if (cq_.wants_timestamps) written.timestamp = fabric_.now().count();
  os::happens_before(&cq_);
  if (!ring_.publish(position_, writer_)) return false;
  if (is_armed(cq_.arming)) notify(fabric_, owner_, cq_, solicited);
  // The reader has left that slot alone since the last lap; the next one it may be watching.
  ring_.prefetch(position_ + 2);
  return true;
}

}  // namespace sv::sim
