#include "sim/cm/own_streams.h"

#include "sim/cm/faults.h"
#include "sim/device/paths.h"
#include "sim/device/qp_errors.h"
#include "sim/os/error.h"
#include "sim/process/peer_access.h"

namespace sv::sim::cm {

bool OwnStreams::with_qp(const Id& id, const std::function<void(QpContext&)>& use) {
  const PeerAccess access(process_, process_.id());
  QpContext* const qp = own_qp(process_.fabric(), process_.id(), id.self.qpn);
  if (qp == nullptr || qp->ordinal != id.self.identity.qp) return false;
  use(*qp);
  return true;
}

void OwnStreams::require_idle(const Id& id, hw::Qpn qpn) {
  const PeerAccess access(process_, process_.id());
  const QpContext* const qp = own_qp(process_.fabric(), process_.id(), qpn);
  if (qp == nullptr || qp->port.device != id.route.local.port.device) {
    refuse(EINVAL, "on iWARP a connection needs a QP from the start, and ", Hex{qpn.value()},
           " is the number of none on the id's device");
  }
  if (qp->current_state() > IBV_QPS_INIT) {
    refuse(EINVAL, "QP ", qp->ordinal, " is in ", name_in(kStateNames, qp->current_state()),
           ", and on iWARP a QP serves one connection");
  }
}

bool OwnStreams::start(const Id& id) {
  // TCP, not the program, says how long a silent peer is waited for.
  constexpr uint8_t kMostRetries = 7;
  const Fabric& fabric = process_.fabric();
  const auto most =
      static_cast<uint8_t>(fabric.device(id.route.local.port.device).limits.max_rd_atomic);
  const ibv_qp_attr agreed{.path_mtu = static_cast<ibv_mtu>(id.route.mtu),
                           .rq_psn = id.agreement.receive_psn.value(),
                           .sq_psn = id.agreement.send_psn.value(),
                           .dest_qp_num = id.peer.qpn.value(),
                           .qp_access_flags = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ,
                           .ah_attr = attributes_of(path_of(fabric, id.route)),
                           .max_rd_atomic = std::min(id.agreement.initiator_depth, most),
                           .max_dest_rd_atomic = std::min(id.agreement.responder_resources, most),
                           .port_num = id.route.local.port.number,
                           .timeout = id.route.ack_timeout(),
                           .retry_cnt = kMostRetries,
                           .rnr_retry = kMostRetries};
  const HeldBack held = id.passive ? HeldBack::all : HeldBack::nothing;
  return with_qp(id, [&](QpContext& qp) { qp.held_back = held; }) &&
         process_.streams().start(id.self.qpn, agreed);
}

void OwnStreams::confirm(const Id& id) {
  const Behaviour& behaviour = process_.fabric().behaviour(id.route.local.port.device);
  if (behaviour.hold_early_rdma) return;
  with_qp(id, [&](QpContext& qp) {
    HeldBack before = HeldBack::all;
    qp.held_back.compare_exchange_strong(
        before, behaviour.hold_early_sends ? HeldBack::sends : HeldBack::nothing);
  });
}

void OwnStreams::stop(const Id& id) {
  with_qp(id, [&](QpContext& qp) {
    // One that its program has reset may be on its way to another connection.
    const bool is_ours = id.state == State::request_sent || qp.current_state() > IBV_QPS_INIT;
    if (is_ours && enter_error(process_.fabric(), process_.id(), qp)) {
      announce_error(process_.fabric(), process_.id(), qp);
    }
  });
}

bool OwnStreams::is_broken(const Id& id) {
  ibv_qp_state state = IBV_QPS_ERR;
  with_qp(id, [&](const QpContext& qp) { state = qp.current_state(); });
  return state == IBV_QPS_ERR || (state <= IBV_QPS_INIT && id.state != State::request_sent);
}

}  // namespace sv::sim::cm
