#include "sim/transport/wire.h"

#include "sim/device/multicast.h"
#include "sim/device/paths.h"
#include "sim/fabric/addresses.h"
#include "sim/log/notes.h"
#include "sim/os/text.h"
#include "sim/process/shared_lock.h"
#include "sim/transport/packet_log.h"
#include "sim/transport/responder.h"

namespace sv::sim {
namespace {

constexpr int kGroupTries = 100;

bool same_destination(const hw::Path& left, const hw::Path& right) {
  return left.lid == right.lid && left.global == right.global &&
         left.gid.global.interface_id == right.gid.global.interface_id &&
         left.gid.global.subnet_prefix == right.gid.global.subnet_prefix;
}

Response run_responder(const PeerAccess& visit, QpContext& qp, const Request& request,
                       FaultPoint* point) {
  const SharedLock lock(visit, qp.responder.lock);
  if (!lock) return Response::not_now(DropReason::peer_stuck);
  // The owner changes the state and then looks at the lock; we do the reverse.
  if (!qp.can_receive()) return Response::silent(DropReason::peer_in_error);
  return Responder(visit, qp, request, point).respond();
}

}  // namespace

std::optional<PortId> Wire::route(const hw::Path& path) {
  if (last_route_ && same_destination(last_route_->first, path)) return last_route_->second;
  const auto port = destination_of(fabric_, sender_.port.device, path);
  if (port) last_route_ = {path, *port};
  return port;
}

Response Wire::deliver(const Request& request) {
  if (request.destination.value() == hw::Qpn::kMulticast && request.qp_type == IBV_QPT_UD)
      [[unlikely]] {
    return deliver_to_group(request);
  }
  const auto port = route(request.path);
  if (port) [[likely]]
    return deliver_to(request, request.destination, port);
  if (request.qp_type == IBV_QPT_UD)
    hint_unknown_address(fabric_, process_.id(), sender_, request.path);
  return lose(request, DropReason::no_such_address);
}

Response Wire::deliver_to_group(const Request& request) {
  count(fabric_, request.source_port, Counter::multicast_xmit_packets);
  const MulticastGroup* group =
      request.path.global ? find_group(fabric_, request.path.gid) : nullptr;
  if (group == nullptr) return {};
  for (const MulticastMember member : group->members) {
    if (!member.owner) continue;
    // The others have had it already, so a busy member is waited for here or not at all.
    Request copy = request;
    for (int tries = 1; tries <= kGroupTries; ++tries) {
      copy.patient = request.patient && tries < kGroupTries;
      const Response response = deliver_to(copy, member.qpn, std::nullopt);
      if (response.local_fault) return {.local_fault = true};
      if (!response.busy) break;
      os::yield();
    }
  }
  return {};
}

// `port` is none for a member of a group, which takes the packet on whichever port it has.
Response Wire::deliver_to(const Request& request, hw::Qpn qpn, std::optional<PortId> port) {
  const NumberBlock block = block_of(fabric_, qpn);
  if (!block.owner) return lose(request, DropReason::no_such_qp);
  const PeerAccess visit(process_, block.owner);
  if (!visit.target_is_alive()) return lose(request, DropReason::peer_dead);
  if (!visit) return Response::not_now(DropReason::peer_stuck);
  QpContext* qp = find_qp(fabric_, block, qpn);
  if (qp == nullptr) return lose(request, DropReason::no_such_qp);
  if (const DropReason why = admit(request, *qp, port); why != DropReason::none)
    return lose(request, why);
  if (!port) count(fabric_, qp->port, Counter::multicast_rcv_packets);
  if (!fabric_.is_plain()) [[unlikely]]
    return deliver_observed(visit, *qp, request);
  return run_responder(visit, *qp, request, nullptr);
}

DropReason Wire::admit(const Request& request, const QpContext& qp,
                       std::optional<PortId> port) const {
  if (qp.type !=
      (request.qp_type == IBV_QPT_XRC_SEND ? uint8_t{IBV_QPT_XRC_RECV} : request.qp_type)) {
    return DropReason::wrong_transport;
  }
  if (!qp.can_receive()) {
    return qp.current_state() == IBV_QPS_ERR ? DropReason::peer_in_error
                                             : DropReason::peer_not_ready;
  }
  if (port ? qp.port != *port
           : fabric_.device(qp.port.device).link_layer !=
                 fabric_.device(request.source_port.device).link_layer) {
    return DropReason::wrong_port;
  }
  if (qp.type != IBV_QPT_UD && (qp.peer != request.source || qp.peer_port != request.source_port)) {
    return DropReason::wrong_sender;
  }
  return DropReason::none;
}

// The same delivery, with the rules, the impairments and the log.
Response Wire::deliver_observed(const PeerAccess& visit, QpContext& qp, const Request& request) {
  DropReason way_back = DropReason::none;
  if (is_impaired(fabric_)) {
    const Identity from = identity_of(fabric_, process_.id(), sender_);
    const Identity to = identity_of(fabric_, visit.target(), qp);
    if (const DropReason why = obstacle_between(fabric_, from, to); why != DropReason::none) {
      count(fabric_, sender_.port, Counter::port_xmit_discards);
      return lose(request, why);
    }
    if (qp.is_reliable()) way_back = obstacle_between(fabric_, to, from);
  }
  PeerPoints* points = process_.rules().watches(Point::recv) ? points_of(qp.qpn) : nullptr;
  FaultPoint* point = points != nullptr ? &points->receives : nullptr;
  const bool logs = fabric_.records(Recording::events);
  if (logs) log_request(fabric_, process_.id(), sender_, request, visit.target(), &qp);

  Response response;
  if (way_back != DropReason::none && request.opcode == hw::Opcode::rdma_read) {
    Request unanswered = request;
    const iovec nowhere{nullptr, request.length};
    unanswered.data = {&nowhere, 1};
    response = run_responder(visit, qp, unanswered, point);
  } else {
    response = run_responder(visit, qp, request, point);
  }
  if (logs) log_response(fabric_, visit.target(), qp, request, response, process_.id(), sender_);
  if (way_back == DropReason::none || response.kind == ResponseKind::none) return response;
  log_drop(fabric_, visit.target(), qp, response.psn, way_back);
  return Response::silent(way_back);
}

Response Wire::lose(const Request& request, DropReason why) {
  if (fabric_.records(Recording::events)) {
    const NumberBlock block = block_of(fabric_, request.destination);
    log_request(fabric_, process_.id(), sender_, request, block.owner,
                find_qp(fabric_, block, request.destination));
    log_drop(fabric_, process_.id(), sender_, request.psn, why);
  }
  return Response::silent(why);
}

Wire::PeerPoints* Wire::points_of(hw::Qpn peer) {
  const NumberBlock block = block_of(fabric_, peer);
  const QpContext* qp = find_qp(fabric_, block, peer);
  if (qp == nullptr) return nullptr;
  const uint64_t key = uint64_t{fabric_.process(block.owner).order} << 32 | qp->ordinal;
  if (last_points_.first == key) return last_points_.second;
  auto known = peer_points_.find(key);
  if (known == peer_points_.end()) {
    const Identity party = identity_of(fabric_, block.owner, *qp);
    known = peer_points_
                .emplace(key, PeerPoints{{process_, Point::recv, party},
                                         {process_, Point::packet, party, Direction::in, 0},
                                         {process_, Point::packet, party, Direction::out, 1}})
                .first;
  }
  last_points_ = {key, &known->second};
  return last_points_.second;
}

}  // namespace sv::sim
