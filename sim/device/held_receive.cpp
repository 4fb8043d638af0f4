#include "sim/device/held_receive.h"

namespace sv::sim {
namespace {

using Stage = HeldReceive::Stage;

// The CQE is either still in its place or has been read, which the QP's receipt shows. None while
// the CQ is being resized, when it may be in a ring that we cannot see.
std::optional<bool> was_published(Fabric& fabric, const QpContext& qp, const CqBinding& binding,
                                  HeldReceive held) {
  const CqContext& cq = fabric.at(binding.cq);
  const CqRing ring(fabric, cq.ring);
  if (cq.resizing) return std::nullopt;
  const uint32_t position = held.position_near(ring.limit());
  if (ring.phase(position) == CqRing::Phase::claimed) ring.abandon(position);
  const hw::Cqe& cqe = ring[position].cqe;
  return (ring.phase(position) == CqRing::Phase::ready && cqe.member == binding.member &&
          cqe.generation == binding.generation && cqe.key == held.slot) ||
         qp.receipt == held.slot + 1;
}

}  // namespace

HeldReceive settle_held_receive(Fabric& fabric, QpContext& qp, const ReceiveHome& home) {
  HeldReceive held = qp.responder.held;
  if (held.stage() == Stage::none) return held;
  bool is_kept = true;
  if (held.stage() == Stage::completing) {
    notify_again(fabric, home.owner, fabric.at(home.completions->cq));
    const std::optional<bool> published = was_published(fabric, qp, *home.completions, held);
    if (!published) return held;
    is_kept = !*published;
  } else if (held.stage() == Stage::taking || !home.queue->shared) {
    is_kept = ReceiveView(fabric, *home.queue).finish_taking(qp.qpn, held.slot);
  }
  const HeldReceive settled = held.at(is_kept ? Stage::filling : Stage::none);
  return qp.responder.held.compare_exchange_strong(held, settled) ? settled : held;
}

}  // namespace sv::sim
