#include "sim/device/completions.h"

#include "sim/device/qp_errors.h"
#include "sim/fabric/directory.h"
#include "sim/log/event_log.h"
#include "sim/log/notes.h"
#include "sim/os/text.h"
#include "sim/process/events.h"

namespace sv::sim {

// A slot whose writer was stopped, or just slow, takes room until the poller has been past it. That
// must not overrun a CQ that is large enough for its completions.
bool CqWriter::use_spare_slots(uint32_t needed) {
  if (cq_.overrun || cq_.ring.load() != ring_ref_) return false;
  RingHeader& header = fabric_.at(ring_ref_);
  const uint32_t limit = header.limit;
  const uint32_t capacity = std::min(cq_.capacity, Limits{}.max_cqe);
  // Walking a damaged ring could take minutes.
  if (ring_.size() != std::bit_ceil(capacity + kSpareCqSlots)) return false;
  const uint32_t first = limit - capacity;
  uint32_t wasted = 0;
  for (uint32_t position = first; position != limit + kSpareCqSlots; ++position) {
    if (ring_.phase(position) > CqRing::Phase::ready) ++wasted;
  }
  const uint32_t end = limit + std::min(wasted, kSpareCqSlots);
  uint32_t unclaimed = 0;
  for (uint32_t position = first; position != end; ++position) {
    if (!ring_.phase(position)) ++unclaimed;
  }
  // If the poller has moved on meanwhile, this count is old and there may be room after all.
  if (unclaimed < needed) return header.limit != limit;
  header.known_limit = end;
  return true;
}

bool CqWriter::claim_spare_slot() {
  constexpr int kTries = 6;  // each fails only by a race, or slowly on a damaged ring
  for (int tries = 0; tries < kTries && use_spare_slots(1); ++tries) {
    if (try_claim()) return true;
  }
  return false;
}

CqWriter::Room CqWriter::find_no_room() {
  if (cq_.overrun) return Room::overrun;
  if (cq_.ring.load() != ring_ref_) return Room::moving;
  if (!cq_.ignores_overrun) {
    overrun_cq(
        fabric_, owner_, binding_.cq,
        {concat("it holds ", counted(cq_.capacity, "completion"), ", and none had been polled")});
  }
  if (cq_.overrun) return Room::overrun;
  binding_.lost_cqe = true;
  return Room::lost;
}

void notify(Fabric& fabric, ProcessId owner, CqContext& cq, bool solicited) {
  const Arming arming = cq.arming;
  if (!is_armed(arming) || (arming == Arming::solicited && !solicited)) return;
  if (const uint32_t batch = cq.moderation_count; batch > 1) {
    const uint32_t withheld = ++cq.withheld;
    if (withheld == 1) fabric.wake(owner);  // to time the moderation period
    if (withheld < batch) return;
  }
  fire(fabric, owner, cq);
}

void fire(Fabric& fabric, ProcessId owner, CqContext& cq) {
  cq.withheld = 0;
  const auto disarm = [&](Arming from) {
    return cq.arming.compare_exchange_strong(from, Arming::firing);
  };
  // In this order, since the owner may widen its request meanwhile.
  if (!disarm(Arming::solicited) && !disarm(Arming::any)) return;
  log_event(
      fabric,
      {.kind = EventKind::cq_event, .subject = {fabric.process(owner).order}, .count = cq.ordinal});
  ++cq.raised;
  raise_event(fabric, owner, cq.completion_events, 0);
  Arming firing = Arming::firing;
  cq.arming.compare_exchange_strong(firing, Arming::none);
}

void notify_again(Fabric& fabric, ProcessId owner, CqContext& cq) {
  Arming cut_off = Arming::firing;
  cq.arming.compare_exchange_strong(cut_off, Arming::any);
  notify(fabric, owner, cq, true);
}

void request_terminal(Fabric& fabric, CqBinding& binding) {
  CqContext& cq = fabric.at(binding.cq);
  const uint32_t bit = binding.member % CqContext::kAttentionBits;
  binding.terminal_due = true;
  cq.attention_bits[bit / 64] |= uint64_t{1} << bit % 64;
  cq.attention |= uint64_t{1} << bit / 64;
}

void overrun_cq(Fabric& fabric, ProcessId owner, Ref<CqContext> cq, const Reason& reason) {
  CqContext& context = fabric.at(cq);
  const bool survives = fabric.behaviour(context.device).survive_cq_overrun;
  if (!survives && context.overrun.exchange(true)) return;
  note(fabric, {.owner = owner, .injected = reason.injected},
       concat("CQ ", context.ordinal, " overran (CQ_ERR): ", reason.text));
  log_event(fabric, {.kind = EventKind::async_event,
                     .code = IBV_EVENT_CQ_ERR,
                     .subject = {fabric.process(owner).order},
                     .count = context.ordinal});
  ++context.raised;
  raise_event(fabric, owner, context.async_events, IBV_EVENT_CQ_ERR);
  if (survives) return;
  const auto fail = [&](ProcessId, QpContext& qp) {
    if (qp.send_completions.cq != cq && qp.receive_completions.cq != cq) return;
    fail_with_event(
        fabric, owner, qp, IBV_EVENT_QP_FATAL,
        {.text = concat("its CQ ", context.ordinal, " overran"), .injected = reason.injected});
  };
  for_each_qp(fabric, fail, owner);
  fire(fabric, owner, context);
}

}  // namespace sv::sim
