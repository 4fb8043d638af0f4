#include "provider/verbs/queues/queue_pair.h"

#include <cstring>

#include "provider/checks/finding.h"
#include "provider/checks/peers.h"
#include "sim/device/multicast.h"
#include "sim/device/qp_errors.h"
#include "sim/device/transitions.h"
#include "sim/fabric/addresses.h"
#include "sim/fabric/directory.h"
#include "sim/process/peer_access.h"

namespace sv::provider {

QueuePair::QueuePair(Context& context, Parts parts, const ibv_qp_init_attr_ex& request,
                     const ibv_qp_cap& sizes)
    : Qp(context, sim::Resource::qp, request.qp_type, request.qp_context),
      pd_(std::move(parts.pd)),
      sizes_(sizes),
      signals_all_(request.sq_sig_all != 0),
      locked_(*this, send_ring_bytes(sizes.max_send_wr) +
                         receive_ring_bytes(sizes.max_recv_wr, sizes.max_recv_sge)),
      device_(shared_process(), context.device(), request.qp_type) {
  ibv_qp& qp = shown().qp;
  qp.pd = request.pd;
  qp.send_cq = request.send_cq;
  qp.recv_cq = parts.receive_cq ? request.recv_cq : nullptr;
  qp.srq = parts.srq ? request.srq : nullptr;
  qp.qp_num = device_->qpn.value();
  own_context_ = &*device_;
  device_->pd = pd_->number();
  device_->async_events = events_.target();
  if (auto watch = ProcessWatch::of(shared_process()))
    checks_ = std::make_unique<WorkInFlight>(std::move(watch), *device_);
  is_checked_ = checks_ != nullptr;
  sends_ = &send_side_.emplace(*this, *device_, std::move(parts.send_cq), sizes_, signals_all_,
                               receives_seen_, checks_.get());
  if (parts.receive_cq) {
    receives_ = &receive_side_.emplace(*this, *device_, std::move(parts.receive_cq),
                                       std::move(parts.srq), sizes_, receives_seen_, checks_.get());
  }
  device_.list();
  if (checks_) checks_->enrol();
  if (!context.config().is_iwarp()) return;
  process().streams().add(device_->qpn, [this](const ibv_qp_attr& agreed) {
    const std::lock_guard lock(modifying_);
    return start_stream(agreed);
  });
}

QueuePair::~QueuePair() {
  if (checks_) checks_->leave();
  for (const Group& group : groups_)
    sim::leave_group(fabric(), group.gid, {process().id(), device_->qpn});
  withdraw();
}

// Neither a peer nor the connection manager can reach it afterwards.
void QueuePair::withdraw() {
  process().streams().remove(device_->qpn);
  sends_->halt();
  device_.unlist();
  report_broken_stream(fabric(), process().id(), *device_);
}

bool QueuePair::uses(const Object& other) const {
  return pd_.is(other) || (send_side_ && send_side_->uses(other)) ||
         (receive_side_ && receive_side_->uses(other));
}

void QueuePair::check_unused() const {
  if (!groups_.empty())
    sim::refuse(EBUSY, "the QP is still attached to ",
                sim::counted(groups_.size(), "multicast group"));
}

void QueuePair::take_leave() {
  if (context().config().behaviour.keep_cqes_on_destroy) save_completions();
  if (checks_) {
    const uint32_t sends = sends_->outstanding();
    const uint32_t receives = receives_ != nullptr ? receives_->outstanding() : 0;
    if (sends + receives != 0) {
      report_here(
          process(), sim::Check::qp_destroyed_busy, device_->ordinal,
          sim::concat("QP ", device_->ordinal, " is destroyed with ", sim::counted(sends, "send"),
                      " and ", sim::counted(receives, "receive"),
                      " outstanding, which will never complete"));
    }
  }
  withdraw();
  settle_events();
}

void QueuePair::modify(const ibv_qp_attr& attributes, int mask) {
  const std::lock_guard lock(modifying_);
  if (context().config().is_iwarp()) {
    if ((mask & IBV_QP_STATE) != 0) change_stream(attributes.qp_state);
    return;
  }
  change(attributes, mask);
  if (checks_) compare_with_peer(process(), *device_, Moment::connecting);
}

// An iWARP QP is idle, connected or failed, and a program can only end a connection (siw_qp.c).
void QueuePair::change_stream(ibv_qp_state to) {
  const ibv_qp_state from = device_->current_state();
  if (to > IBV_QPS_ERR) sim::refuse(EINVAL, "there is no QP state ", static_cast<int>(to));
  if (to == IBV_QPS_RTS && from < IBV_QPS_RTS) {
    sim::refuse(EINVAL, "on iWARP only rdma_connect and rdma_accept take a QP to RTS");
  }
  const auto go = [&](ibv_qp_state state) {
    change({.qp_state = state, .port_num = device_->port.number},
           sim::required_for(IBV_QPT_RC, device_->current_state(), state));
  };
  if (to == IBV_QPS_RESET) {
    go(to);
    return report_broken_stream(fabric(), process().id(), *device_);
  }
  if (from == IBV_QPS_RESET) go(IBV_QPS_INIT);
  // SQD is the graceful close, in which what has been posted is still sent.
  if (to == IBV_QPS_SQD && from == IBV_QPS_RTS) sends_->send_posted();
  if (to == IBV_QPS_ERR || (to > IBV_QPS_RTS && from == IBV_QPS_RTS)) go(IBV_QPS_ERR);
}

bool QueuePair::start_stream(ibv_qp_attr agreed) {
  if (device_->current_state() > IBV_QPS_INIT) return false;
  for (const ibv_qp_state next : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
    const ibv_qp_state from = device_->current_state();
    if (from == IBV_QPS_ERR) return false;
    agreed.qp_state = next;
    change(agreed,
           sim::required_for(IBV_QPT_RC, next == IBV_QPS_INIT ? IBV_QPS_RESET : from, next));
  }
  return true;
}

void QueuePair::change(const ibv_qp_attr& attributes, int mask) {
  const sim::QpChange change(fabric(), process().id(), *device_, attributes, mask);
  check_path(attributes, mask);
  if (change.to() == IBV_QPS_RESET) return reset(change);
  if (change.to() == IBV_QPS_RTS || change.to() == IBV_QPS_SQD) {
    sends_->change(change);
  } else {
    change.set_attributes();
    change.set_state();
  }
  if (change.to() == IBV_QPS_RTR) prepare_way_to_peer();
  if (!checks_ || change.to() != IBV_QPS_ERR) return;
  checks_->note_error();
  if (receives_ != nullptr) receives_->note_error();
}

// What only some drivers refuse.
void QueuePair::check_path(const ibv_qp_attr& attributes, int mask) {
  constexpr uint8_t kFastestRate = 24;  // 1200 Gb/s, which older headers lack
  const sim::DeviceConfig& device = context().config();
  const uint8_t rate = (mask & IBV_QP_AV) != 0 ? attributes.ah_attr.static_rate : 0;
  if (device.behaviour.refuse_unknown_rates && rate != IBV_RATE_MAX &&
      (rate < IBV_RATE_2_5_GBPS || rate > kFastestRate))
    sim::refuse(EINVAL, "ah_attr.static_rate is ", rate, ", which is no IBV_RATE_ value");
  if ((mask & IBV_QP_PATH_MTU) == 0 || attributes.path_mtu <= device.mtu) return;
  const std::string excess =
      sim::concat("path_mtu is ", sim::bytes_of(attributes.path_mtu),
                  " bytes, and the port's active MTU is ", sim::bytes_of(device.mtu));
  if (checks_) report_here(process(), sim::Check::limit_exceeded, device_->ordinal, excess);
  if (device.behaviour.refuse_large_path_mtu) sim::refuse(EINVAL, excess);
}

void QueuePair::reset(const sim::QpChange& change) {
  if (context().config().behaviour.keep_cqes_on_reset) save_completions();
  change.set_state();
  sends_->halt();
  process().synchronize();
  sends_->reset();
  if (receives_ != nullptr) receives_->reset();
  if (checks_) checks_->reset();
  sim::clear_attributes(fabric(), process().id(), *device_);
}

void QueuePair::save_completions() {
  sends_->save_completions();
  if (receives_ != nullptr) receives_->save_completions();
}

void QueuePair::prepare_way_to_peer() {
  const sim::ProcessId owner = sim::block_of(fabric(), device_->peer).owner;
  if (device_->type == IBV_QPT_UD || !owner) return;
  if (const sim::PeerAccess access(process(), owner); access) process().peers().prepare(access);
}

void QueuePair::query(ibv_qp_attr& attributes, ibv_qp_init_attr& creation) {
  const std::lock_guard lock(modifying_);
  const ibv_qp& qp = shown().qp;
  attributes = sim::attributes_of(*device_);
  attributes.cap = sizes_;
  attributes.sq_draining = attributes.qp_state == IBV_QPS_SQD && sends_->is_draining();
  creation = {qp.qp_context, qp.send_cq, qp.recv_cq, qp.srq, sizes_, qp.qp_type, signals_all_};
}

std::vector<QueuePair::Group>::iterator QueuePair::find_group(const ibv_gid& gid) {
  return std::ranges::find_if(
      groups_, [&](const Group& group) { return std::memcmp(&group.gid, &gid, sizeof gid) == 0; });
}

void QueuePair::attach_to_group(const ibv_gid& gid, uint16_t lid) {
  const bool is_infiniband = context().config().link_layer == sim::LinkLayer::infiniband;
  if (device_->type != IBV_QPT_UD) sim::refuse(EINVAL, "only a UD QP can join a multicast group");
  if (!sim::is_multicast(gid)) sim::refuse(EINVAL, sim::describe(gid), " is not a multicast GID");
  if (is_infiniband && (lid < sim::kFirstMulticastLid || lid == UINT16_MAX)) {
    sim::refuse(EINVAL, sim::Hex{lid}, " is not a multicast LID: those run from 0xc000 to 0xfffe");
  }
  const std::lock_guard lock(modifying_);
  if (find_group(gid) != groups_.end()) return;
  groups_.reserve(groups_.size() + 1);
  sim::join_group(fabric(), context().config().limits, gid, {process().id(), device_->qpn});
  groups_.push_back({gid, lid});
}

void QueuePair::detach_from_group(const ibv_gid& gid, uint16_t lid) {
  const std::lock_guard lock(modifying_);
  const auto group = find_group(gid);
  if (group == groups_.end() || group->lid != lid) {
    sim::refuse(EINVAL, "the QP is not attached to ", sim::describe(gid), " with LID ",
                sim::Hex{lid});
  }
  sim::leave_group(fabric(), gid, {process().id(), device_->qpn});
  groups_.erase(group);
}

}  // namespace sv::provider
