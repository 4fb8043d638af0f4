#include "sim/device/recovery.h"

#include "sim/device/held_receive.h"
#include "sim/device/qp_errors.h"
#include "sim/fabric/directory.h"
#include "sim/process/shared_lock.h"

namespace sv::sim {
namespace {

using namespace std::chrono_literals;

constexpr Duration kResponderPatience = 2s;  // for one that is running, and will soon leave

// Calls `use(access, home)` with the place of the receive that the QP holds, if that still exists.
template <class Use>
void with_home_of(const PeerAccess& access, QpContext& qp, Use use) {
  Fabric& fabric = access.fabric();
  if (qp.receives) {
    return use(access, {access.target(), &fabric.at(qp.receives), &qp.receive_completions});
  }
  const hw::Qpn number = qp.responder.xrc_srq;
  const NumberBlock block = block_of(fabric, number);
  if (qp.type != IBV_QPT_XRC_RECV || !block.owner) return;
  const PeerAccess home(access.accessor(), block.owner);
  auto* srq = home ? look_up<ReceiveQueueContext>(fabric, block, number, Numbered::srq) : nullptr;
  if (srq != nullptr && !home.is_revoked()) use(home, {block.owner, srq, &srq->completions});
}

// False if it is to be tried again.
bool try_to_flush(const PeerAccess& access, QpContext& qp) {
  const SharedLock lock(access, qp.responder.lock);
  if (!lock) return false;
  if (qp.can_receive()) return true;  // it has been connected again meanwhile
  bool is_done = true;
  with_home_of(access, qp, [&](const PeerAccess& at_home, const ReceiveHome& home) {
    ReceiveHolder holder(access, qp);
    if (!holder.settle(home)) return;
    is_done = false;
    if (holder.held().stage() != HeldReceive::Stage::filling) return;
    CqWriter writer(access.fabric(), access.accessor().id(), home.owner, *home.completions);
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
void finish_for_the_dead(const PeerAccess& access, QpContext& qp) {
  Fabric& fabric = access.fabric();
  const ProcessId holder = SharedLock::holder_in(qp.responder.lock);
  if (!holder || fabric.is_alive(holder)) return;
  const SharedLock lock(access, qp.responder.lock);
  if (!lock) return;
  with_home_of(access, qp, [&](const PeerAccess& /*at_home*/, const ReceiveHome& home) {
    settle_held_receive(fabric, qp, home);
  });
  if (qp.current_state() != IBV_QPS_ERR) return;
  Announcement cut_off = Announcement::begun;
  qp.announcement.compare_exchange_strong(cut_off, Announcement::owed);
  for (const CqBinding* binding : {&qp.send_completions, &qp.receive_completions}) {
    if (binding->cq && fabric.at(binding->cq).arming == Arming::firing) {
      notify_again(fabric, access.target(), fabric.at(binding->cq));
    }
  }
}

}  // namespace

void recover_qps(Process& process) {
  const PeerAccess access(process, process.id());
  const auto look_after = [&](ProcessId owner, QpContext& qp) {
    finish_for_the_dead(access, qp);
    if (qp.current_state() != IBV_QPS_ERR) return;
    if (qp.announcement == Announcement::owed) announce_error(process.fabric(), owner, qp);
    if (qp.type == IBV_QPT_XRC_RECV && !try_to_flush(access, qp))
      process.record().needs_recovery = true;
  };
  if (access) {
    for_each_qp(process.fabric(), look_after, process.id());
  } else {
    process.record().needs_recovery = true;
  }
}

void flush_xrc_receive(Process& process, ProcessId owner, QpContext& qp) {
  const Time give_up = os::monotonic_time() + kResponderPatience;
  do {
    const PeerAccess access(process, owner);
    if (!access.target_is_alive() || (access && try_to_flush(access, qp))) return;
    os::sleep_for(50us);
  } while (os::monotonic_time() < give_up);
}

}  // namespace sv::sim
