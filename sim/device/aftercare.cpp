#include "sim/device/aftercare.h"

#include "sim/device/held_receive.h"
#include "sim/device/qp_errors.h"
#include "sim/fabric/directory.h"
#include "sim/process/shared_lock.h"

namespace sv::sim {
namespace {

using namespace std::chrono_literals;

constexpr Duration kResponderPatience = 2s;  // for one that is running, and will soon leave

// Calls `use(visit, home)` with the place of the receive that the QP holds, if that still exists.
template <class Use>
void with_home_of(const Visit& visit, QpContext& qp, Use use) {
  Fabric& fabric = visit.fabric();
  if (qp.receives) {
    return use(visit, {visit.host(), &fabric.at(qp.receives), &qp.receive_completions});
  }
  const hw::Qpn number = qp.responder.xrc_srq;
  const NumberBlock block = block_of(fabric, number);
  if (qp.type != IBV_QPT_XRC_RECV || !block.owner) return;
  const Visit home(visit.visitor(), block.owner);
  auto* srq = home ? look_up<ReceiveQueueContext>(fabric, block, number, Numbered::srq) : nullptr;
  if (srq != nullptr && !home.is_revoked()) use(home, {block.owner, srq, &srq->completions});
}

// False if it is to be tried again.
bool try_to_flush(const Visit& visit, QpContext& qp) {
  const SharedLock lock(visit, qp.responder.lock);
  if (!lock) return false;
  if (qp.can_receive()) return true;  // it has been connected again meanwhile
  bool is_done = true;
  with_home_of(visit, qp, [&](const Visit& at_home, const ReceiveHome& home) {
    ReceiveHolder holder(visit, qp);
    if (!holder.settle(home)) return;
    is_done = false;
    if (holder.held().stage != HeldReceive::Stage::filling) return;
    CqWriter writer(visit.fabric(), visit.visitor().id(), home.owner, *home.completions);
    if (const CqWriter::Room room = writer.claim(); room != CqWriter::Room::found) {
      is_done = room != CqWriter::Room::moving;
      if (is_done) holder.give_up();
      return;
    }
    writer.entry().cqe = {.key = holder.held().slot,
                          .local_qpn = qp.qpn,
                          .completions = 1,
                          .kind = hw::CqeKind::receive,
                          .status = IBV_WC_WR_FLUSH_ERR};
    writer.entry().set_target(0, 0);
    is_done = holder.publish(at_home, writer, true);
  });
  return is_done;
}

// The lock is left free, so this is done once for each death.
void finish_for_the_dead(const Visit& visit, QpContext& qp) {
  Fabric& fabric = visit.fabric();
  const ProcessId holder = SharedLock::holder_in(qp.responder.lock);
  if (!holder || fabric.is_alive(holder)) return;
  const SharedLock lock(visit, qp.responder.lock);
  if (!lock) return;
  with_home_of(visit, qp, [&](const Visit& /*at_home*/, const ReceiveHome& home) {
    settle_held_receive(fabric, qp, home);
  });
  if (qp.current_state() != IBV_QPS_ERR) return;
  Announcement cut_off = Announcement::begun;
  qp.announcement.compare_exchange_strong(cut_off, Announcement::owed);
  for (const CqBinding* binding : {&qp.send_completions, &qp.receive_completions}) {
    if (binding->cq && fabric.at(binding->cq).arming == Arming::firing) {
      notify_again(fabric, visit.host(), fabric.at(binding->cq));
    }
  }
}

}  // namespace

void look_after_qps(Process& process) {
  const Visit visit(process, process.id());
  const auto look_after = [&](ProcessId owner, QpContext& qp) {
    finish_for_the_dead(visit, qp);
    if (qp.current_state() != IBV_QPS_ERR) return;
    if (qp.announcement == Announcement::owed) announce_error(process.fabric(), owner, qp);
    if (qp.type == IBV_QPT_XRC_RECV && !try_to_flush(visit, qp)) process.record().needs_care = true;
  };
  if (visit) {
    for_each_qp(process.fabric(), look_after, process.id());
  } else {
    process.record().needs_care = true;
  }
}

void flush_xrc_receive(Process& process, ProcessId owner, QpContext& qp) {
  const Time give_up = os::monotonic_time() + kResponderPatience;
  do {
    const Visit visit(process, owner);
    if (!visit.host_is_alive() || (visit && try_to_flush(visit, qp))) return;
    os::sleep_for(50us);
  } while (os::monotonic_time() < give_up);
}

}  // namespace sv::sim
