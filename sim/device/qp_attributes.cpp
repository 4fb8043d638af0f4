#include "sim/device/qp_attributes.h"

#include <linux/capability.h>

#include <bit>

#include "sim/config/names.h"
#include "sim/device/paths.h"
#include "sim/device/qp_errors.h"
#include "sim/device/transitions.h"
#include "sim/fabric/addresses.h"
#include "sim/fabric/routes.h"
#include "sim/log/event_log.h"
#include "sim/log/sites.h"
#include "sim/os/error.h"

namespace sv::sim {

QpChange::QpChange(Fabric& fabric, ProcessId owner, QpContext& qp, const ibv_qp_attr& attributes,
                   int mask)
    : fabric_(fabric),
      owner_(owner),
      qp_(qp),
      wanted_(attributes),
      from_(qp.current_state()),
      to_((mask & IBV_QP_STATE) != 0 ? attributes.qp_state : from_),
      mask_(check_transition(static_cast<ibv_qp_type>(qp.type), from_, to_, mask)) {
  check_values();
}

void QpChange::check_values() {
  const uint32_t device = qp_.port.device;
  const uint32_t depth = fabric_.device(device).limits.max_rd_atomic;
  const auto at_most = [&](int attribute, std::string_view name, uint32_t value, uint32_t most) {
    if (has(attribute) && value > most)
      refuse(EINVAL, name, " is ", value, ", and the most is ", most);
  };
  at_most(IBV_QP_PKEY_INDEX, "pkey_index", wanted_.pkey_index, kPkeyTableLength - 1);
  at_most(IBV_QP_TIMEOUT, "timeout", wanted_.timeout, 31);
  at_most(IBV_QP_MIN_RNR_TIMER, "min_rnr_timer", wanted_.min_rnr_timer, 31);
  at_most(IBV_QP_RETRY_CNT, "retry_cnt", wanted_.retry_cnt, 7);
  at_most(IBV_QP_RNR_RETRY, "rnr_retry", wanted_.rnr_retry, 7);
  if (has(IBV_QP_MAX_QP_RD_ATOMIC))
    note_demand(fabric_, &Limits::max_rd_atomic, wanted_.max_rd_atomic);
  at_most(IBV_QP_MAX_QP_RD_ATOMIC, "max_rd_atomic", wanted_.max_rd_atomic, depth);
  at_most(IBV_QP_MAX_DEST_RD_ATOMIC, "max_dest_rd_atomic", wanted_.max_dest_rd_atomic, depth);
  at_most(IBV_QP_DEST_QPN, "dest_qp_num", wanted_.dest_qp_num, hw::Qpn::kMulticast);
  if (has(IBV_QP_PATH_MTU) && (wanted_.path_mtu < IBV_MTU_256 || wanted_.path_mtu > IBV_MTU_4096)) {
    refuse(EINVAL, "path_mtu is ", static_cast<int>(wanted_.path_mtu),
           ", which is no IBV_MTU_ value");
  }
  if (has(IBV_QP_QKEY) && wanted_.qkey >> 31 != 0 && !os::has_capability(CAP_NET_RAW)) {
    refuse(EPERM, "qkey ", Hex{wanted_.qkey}, " is a controlled Q_Key, which needs CAP_NET_RAW");
  }
  if (has(IBV_QP_CUR_STATE) && wanted_.cur_qp_state != from_) {
    refuse(EINVAL, "cur_qp_state is ", name_in(kStateNames, wanted_.cur_qp_state),
           ", and the QP is in ", name_in(kStateNames, from_));
  }
  if (has(IBV_QP_ALT_PATH) ||
      (has(IBV_QP_PATH_MIG_STATE) && wanted_.path_mig_state != IBV_MIG_MIGRATED)) {
    refuse(EOPNOTSUPP, "the device has no alternate paths");
  }
  const PortId port = has(IBV_QP_PORT) ? checked_port(fabric_, device, wanted_.port_num) : qp_.port;
  if (!has(IBV_QP_AV)) return;
  path_ = checked_path(fabric_, device, wanted_.ah_attr);
  if (path_.port != port.number) {
    refuse(EINVAL, "ah_attr.port_num is ", path_.port, ", and the QP is on port ", port.number);
  }
}

void QpChange::set_attributes() const {
  if (has(IBV_QP_PORT) && qp_.port.number != wanted_.port_num) {
    const TrafficFold traffic(fabric_, owner_);
    traffic.fold(qp_);
    qp_.port.number = wanted_.port_num;
  }
  if (has(IBV_QP_ACCESS_FLAGS)) qp_.access = wanted_.qp_access_flags;
  if (has(IBV_QP_QKEY)) qp_.qkey = wanted_.qkey;
  if (has(IBV_QP_PATH_MTU)) qp_.mtu = bytes_of(wanted_.path_mtu);
  if (has(IBV_QP_DEST_QPN)) qp_.peer = hw::Qpn(wanted_.dest_qp_num);
  if (has(IBV_QP_TIMEOUT)) qp_.timeout = wanted_.timeout;
  if (has(IBV_QP_RETRY_CNT)) qp_.retry_count = wanted_.retry_cnt;
  if (has(IBV_QP_RNR_RETRY)) qp_.rnr_retry = wanted_.rnr_retry;
  if (has(IBV_QP_MIN_RNR_TIMER)) qp_.min_rnr_timer = wanted_.min_rnr_timer;
  if (has(IBV_QP_MAX_QP_RD_ATOMIC)) qp_.max_rd_atomic = wanted_.max_rd_atomic;
  if (has(IBV_QP_MAX_DEST_RD_ATOMIC)) qp_.max_dest_rd_atomic = wanted_.max_dest_rd_atomic;
  if (has(IBV_QP_SQ_PSN)) qp_.first_send_psn = hw::Psn(wanted_.sq_psn);
  if (has(IBV_QP_RQ_PSN))
    qp_.responder.state.expected_psn = qp_.first_receive_psn = hw::Psn(wanted_.rq_psn);
  if (!has(IBV_QP_AV)) return;
  const auto destination = destination_of(fabric_, qp_.port.device, path_);
  qp_.path = path_;
  qp_.peer_port = destination.value_or(PortId{.number = 0});
  if (!destination) hint_unknown_address(fabric_, owner_, qp_.port, qp_.ordinal, path_);
}

void QpChange::set_state() const {
  if (to_ == IBV_QPS_ERR) {
    // A sender may have failed the QP, and been stopped before it said so.
    if (enter_error(fabric_, owner_, qp_) ||
        (qp_.current_state() == IBV_QPS_ERR && qp_.announcement == Announcement::owed)) {
      announce_error(fabric_, owner_, qp_);
    }
    return;
  }
  uint8_t expected = from_;
  if (to_ == IBV_QPS_RESET) {
    qp_.state = to_;
  } else if (!qp_.state.compare_exchange_strong(expected, to_)) {
    return;
  }
  log_event(fabric_, owner_, qp_, {.kind = EventKind::state, .code = static_cast<uint8_t>(to_)});
}

void clear_attributes(Fabric& fabric, ProcessId self, QpContext& qp) {
  TrafficFold(fabric, self).fold(qp);
  ResponderContext& responder = qp.responder;
  responder.state = {};
  responder.overwhelmed = responder.kept_waiting = false;
  responder.held = HeldReceive{};
  responder.invalidated.reset();
  qp.announcement = Announcement::owed;
  qp.peer = {};
  qp.path = {};
  qp.requester.drop_reason = DropReason::none;
}

ibv_qp_attr attributes_of(const QpContext& qp) {
  const ibv_qp_state state = qp.current_state();
  return {.qp_state = state,
          .cur_qp_state = state,
          .path_mtu = static_cast<ibv_mtu>(std::countr_zero(qp.mtu / bytes_of(IBV_MTU_256)) + 1),
          .path_mig_state = IBV_MIG_MIGRATED,
          .qkey = qp.qkey,
          .rq_psn = qp.first_receive_psn.value(),
          .sq_psn = qp.first_send_psn.value(),
          .dest_qp_num = qp.peer.value(),
          .qp_access_flags = qp.access,
          .ah_attr = attributes_of(qp.path),
          .max_rd_atomic = qp.max_rd_atomic,
          .max_dest_rd_atomic = qp.max_dest_rd_atomic,
          .min_rnr_timer = qp.min_rnr_timer,
          .port_num = qp.port.number,
          .timeout = qp.timeout,
          .retry_cnt = qp.retry_count,
          .rnr_retry = qp.rnr_retry};
}

}  // namespace sv::sim
