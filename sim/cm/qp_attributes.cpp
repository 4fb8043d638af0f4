#include "sim/cm/qp_attributes.h"

#include "sim/os/error.h"

namespace sv::sim::cm {
namespace {

constexpr uint32_t kUdpQkey = 0x01234567;
constexpr uint32_t kIpoibQkey = 0x0b1b;

// Before the request, and for datagrams, Linux gives these whatever state is asked for.
void fill_unconnected(const Id& id, QpAttributes& result) {
  result.mask |= IBV_QP_PKEY_INDEX | IBV_QP_PORT;
  result.mask |= id.is_datagram() ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS;
  if (id.is_datagram()) result.attributes.qkey = qkey_of(id);
}

void fill_init(const Id& id, QpAttributes& result) {
  result.mask |= IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
  result.attributes.qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
  if (id.agreement.responder_resources != 0) {
    result.attributes.qp_access_flags |= IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
  }
}

void fill_rtr(const Fabric& fabric, const Id& id, QpAttributes& result) {
  result.mask |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
  result.path = path_of(fabric, id.route);
  result.attributes.path_mtu = static_cast<ibv_mtu>(id.route.mtu);
  result.attributes.dest_qp_num = id.peer.qpn.value();
  result.attributes.rq_psn = id.agreement.receive_psn.value();
  if (id.qp_type != IBV_QPT_RC && id.qp_type != IBV_QPT_XRC_RECV) return;
  // The RNR timer stays 0, which is the longest: 655 ms.
  result.mask |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
  result.attributes.max_dest_rd_atomic = id.agreement.responder_resources;
}

void fill_rts(const Id& id, QpAttributes& result) {
  result.mask |= IBV_QP_SQ_PSN;
  result.attributes.sq_psn = id.agreement.send_psn.value();
  if (id.qp_type == IBV_QPT_UC) return;
  result.mask |= IBV_QP_TIMEOUT;
  result.attributes.timeout = id.ack_timeout.value_or(id.route.ack_timeout());
  if (id.qp_type == IBV_QPT_XRC_RECV) return;
  result.mask |= IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
  result.attributes.retry_cnt = id.agreement.retry_count;
  result.attributes.rnr_retry = id.agreement.rnr_retry_count;
  result.attributes.max_rd_atomic = id.agreement.initiator_depth;
}

// Nothing of the connection, which is the kernel's to give the QP (iwcm.c, iw_cm_init_qp_attr).
void fill_stream(QpAttributes& result) {
  if (result.attributes.qp_state == IBV_QPS_RTS) {
    result.mask = IBV_QP_PORT;
    return;
  }
  result.mask |= IBV_QP_ACCESS_FLAGS | IBV_QP_PORT;
  result.attributes.qp_access_flags = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;
}

}  // namespace

uint32_t qkey_of(const Id& id) {
  if (id.qkey != 0) return id.qkey;
  return id.space == PortSpace::ipoib ? kIpoibQkey : kUdpQkey;
}

QpAttributes qp_attributes(const Fabric& fabric, const Id& id, ibv_qp_state state) {
  QpAttributes result;
  result.attributes.qp_state = state;
  result.attributes.port_num = id.route.local.port.number;
  if (fabric.device(id.route.local.port.device).is_iwarp()) {
    fill_stream(result);
    return result;
  }
  if (!id.has_connection() || id.is_datagram()) {
    fill_unconnected(id, result);
    return result;
  }
  if (state != IBV_QPS_INIT || id.state != State::request_sent) {
    require(id, {State::request_received, State::reply_sent, State::reply_received,
                 State::established});
  }
  if (state == IBV_QPS_INIT) {
    fill_init(id, result);
  } else if (state == IBV_QPS_RTR) {
    fill_rtr(fabric, id, result);
  } else if (state == IBV_QPS_RTS) {
    fill_rts(id, result);
  } else {
    refuse(EINVAL, "there are attributes for INIT, RTR and RTS, not ", name_in(kStateNames, state));
  }
  return result;
}

}  // namespace sv::sim::cm
