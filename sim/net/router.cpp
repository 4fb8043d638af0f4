#include "sim/net/router.h"

#include "sim/device/multicast.h"
#include "sim/device/paths.h"
#include "sim/fabric/addresses.h"
#include "sim/fabric/directory.h"
#include "sim/fabric/routes.h"
#include "sim/log/reasons.h"
#include "sim/net/ingress.h"
#include "sim/os/text.h"

namespace sv::sim::net {
namespace {

constexpr int kGroupTries = 100;

bool same_gid(const ibv_gid& left, const std::optional<ibv_gid>& right) {
  return right && std::memcmp(&left, &*right, sizeof left) == 0;
}

void run_responder(const PeerAccess& access, QpContext& qp, const ib::Packet& request,
                   const Envelope& envelope, FaultPoint* point, Reply& reply) {
  const SharedLock lock(access, qp.responder.lock);
  // The owner changes the state and then looks at the lock; we do the reverse. What was accepted
  // before an error is still carried out.
  if (lock && (qp.can_receive() || (envelope.execution == Execution::resume &&
                                    qp.current_state() == IBV_QPS_ERR))) [[likely]] {
    return Ingress(access, qp, request, envelope, point, reply).deliver();
  }
  reply.busy = !lock;
  reply.dropped = lock ? DropReason::peer_in_error : DropReason::peer_stuck;
}

}  // namespace

std::optional<PortId> Router::route(const hw::Path& path) {
  const uint32_t version = fabric_.header().topology_version.load(std::memory_order_relaxed);
  if (std::exchange(topology_version_, version) == version && last_route_ &&
      last_route_->first.lid == path.lid &&
      last_route_->first.source_gid_index == path.source_gid_index &&
      last_route_->first.global == path.global && same_gid(last_route_->first.gid, path.gid)) {
    return last_route_->second;
  }
  const auto port = destination_of(fabric_, sender_.identity.port.device, path);
  last_route_ = port ? std::optional(std::pair(path, *port)) : std::nullopt;
  return port;
}

void Router::deliver(const ib::Packet& request, const Envelope& envelope, Reply& reply) {
  const bool is_datagram = request.bth.service == ib::Service::ud;
  if (is_datagram && request.bth.destination.value() == hw::Qpn::kMulticast) [[unlikely]]
    return deliver_to_group(request, envelope, reply);
  const auto port = route(envelope.path);
  const DropReason why = port ? deliver_to(request.bth.destination, port, request, envelope, reply)
                              : DropReason::no_such_address;
  if (why == DropReason::none) [[likely]]
    return;
  if (!port && is_datagram && !envelope.remote_source &&
      sender_.identity.process == process_.record().order)
    hint_unknown_address(fabric_, process_.id(), sender_.identity.port, sender_.identity.qp,
                         envelope.path);
  lose(request, envelope, reply.dropped = why);
}

DropReason Router::obstacle(const Endpoint& from, const Endpoint& to) {
  const DropReason why = obstacle_between(fabric_, from.identity, to.identity);
  if (why != DropReason::none) blame(rule_behind(fabric_, why, from.identity, to.identity));
  return why;
}

DropReason Router::send_out(const ib::Packet& request, const Envelope& envelope) {
  const hw::Path& path = envelope.path;
  const Endpoint target{.qpn = request.bth.destination};
  const auto source = gid_of(fabric_, envelope.source_port, path.source_gid_index);
  const DropReason why = source ? obstacle(sender_, target) : DropReason::no_such_address;
  remote_ = as_ip(path.gid);
  log_request(fabric_, sender_, target, request, envelope);
  if (source && why == DropReason::none) {
    process_.wire()->send(request, {as_ip(*source), as_ip(path.gid), ib::kRocePort,
                                    path.traffic_class, path.hop_limit});
  } else {
    count(fabric_, envelope.source_port, Counter::port_xmit_discards);
    log_drop(fabric_, sender_, request.bth.psn, why);
  }
  return why;
}

DropReason Router::let_in(const ib::Packet& response, hw::Qpn peer, const Envelope& of_request) {
  const Endpoint responder{{.qp_type = sender_.identity.qp_type}, peer};
  const DropReason why = obstacle(responder, sender_);
  log_response(fabric_, responder, sender_, response, of_request);
  if (why != DropReason::none) log_drop(fabric_, responder, response.bth.psn, why);
  return why;
}

void Router::deliver_to_group(const ib::Packet& request, const Envelope& envelope, Reply& reply) {
  count(fabric_, envelope.source_port, Counter::multicast_xmit_packets);
  // It is one packet, however many it reaches.
  log_request(fabric_, sender_, {.qpn = request.bth.destination}, request, envelope);
  const MulticastGroup* group =
      envelope.path.global ? find_group(fabric_, envelope.path.gid) : nullptr;
  if (group == nullptr) return;
  for (const MulticastMember member : group->members) {
    if (!member.owner) continue;
    // The others have had it already, so a busy member is waited for here or not at all.
    Envelope copy = envelope;
    for (int tries = 1; tries <= kGroupTries; ++tries) {
      copy.patient = envelope.patient && tries < kGroupTries;
      Reply each;
      if (const DropReason why = deliver_to(member.qpn, std::nullopt, request, copy, each);
          why != DropReason::none) {
        log_drop(fabric_, sender_, request.bth.psn, why);
      }
      reply.local_fault = each.local_fault;
      if (each.local_fault) return;
      if (!each.busy) break;
      os::yield();
    }
  }
}

// Says what kept it from the responder, if anything. `port` is none for a member of a group, which
// takes the packet on whichever port it has.
DropReason Router::deliver_to(hw::Qpn qpn, std::optional<PortId> port, const ib::Packet& request,
                              const Envelope& envelope, Reply& reply) {
  const NumberBlock block = block_of(fabric_, qpn);
  if (!block.owner) return DropReason::no_such_qp;
  const PeerAccess access(process_, block.owner);
  if (!access.target_is_alive()) return DropReason::peer_dead;
  if (!access) {
    reply.busy = true;
    reply.dropped = DropReason::peer_stuck;
    return DropReason::none;
  }
  QpContext* qp = find_qp(fabric_, block, qpn);
  if (qp == nullptr) return DropReason::no_such_qp;
  if (const DropReason why = admit(*qp, port, request, envelope); why != DropReason::none)
    return why;
  if (!port) count(fabric_, qp->port, Counter::multicast_rcv_packets);
  if (!fabric_.is_plain()) [[unlikely]]
    return deliver_observed(access, *qp, request, envelope, reply);
  run_responder(access, *qp, request, envelope, nullptr, reply);
  return DropReason::none;
}

// What a port checks before the transport sees a packet (rxe_recv.c).
DropReason Router::admit(const QpContext& qp, std::optional<PortId> port, const ib::Packet& request,
                         const Envelope& envelope) const {
  if (ib::service_of(qp.type) != request.bth.service || qp.type == IBV_QPT_XRC_SEND)
    return DropReason::wrong_transport;
  if (!qp.can_receive() && envelope.execution != Execution::resume) {
    return qp.current_state() == IBV_QPS_ERR ? DropReason::peer_in_error
                                             : DropReason::peer_not_ready;
  }
  const DeviceConfig& ours = fabric_.device(envelope.source_port.device);
  const DeviceConfig& theirs = fabric_.device(qp.port.device);
  if (port ? qp.port != *port
           : theirs.link_layer != ours.link_layer ||
                 !are_connected(fabric_, qp.port, envelope.source_port))
    return DropReason::wrong_port;
  // A READ's response would be lost on its way back.
  const uint32_t longest =
      request.has(ib::kPayload) ? request.longest() : std::min(request.reth.length, qp.mtu);
  if (longest > bytes_of(std::min(ours.mtu, theirs.mtu))) return DropReason::above_port_mtu;
  // The address of one from the wire has been checked there.
  if (qp.type == IBV_QPT_UD || envelope.remote_source) return DropReason::none;
  if (qp.peer != envelope.source || qp.peer_port != envelope.source_port)
    return DropReason::wrong_sender;
  const bool has_its_gids =
      theirs.link_layer != LinkLayer::ethernet ||
      (is_roce_v2(fabric_, qp.port, qp.path.source_gid_index) ==
           is_roce_v2(fabric_, envelope.source_port, envelope.path.source_gid_index) &&
       same_gid(qp.path.gid,
                gid_of(fabric_, envelope.source_port, envelope.path.source_gid_index)) &&
       same_gid(envelope.path.gid, gid_of(fabric_, qp.port, qp.path.source_gid_index)));
  if (!has_its_gids) return DropReason::wrong_gid;
  const bool has_its_version =
      !theirs.is_roce() ||
      gid_type(fabric_, qp.port, qp.path.source_gid_index) ==
          gid_type(fabric_, envelope.source_port, envelope.path.source_gid_index);
  return has_its_version ? DropReason::none : DropReason::wrong_roce_version;
}

// The same delivery, with the rules, the impairments and the log.
DropReason Router::deliver_observed(const PeerAccess& access, QpContext& qp,
                                    const ib::Packet& request, const Envelope& envelope,
                                    Reply& reply) {
  const Endpoint target{identity_of(fabric_, access.target(), qp), qp.qpn};
  const bool is_new = envelope.execution != Execution::resume;
  if (const DropReason why = is_new ? obstacle(sender_, target) : DropReason::none;
      why != DropReason::none) {
    count(fabric_, envelope.source_port, Counter::port_xmit_discards);
    return why;
  }
  const DropReason way_back = qp.is_reliable() ? obstacle(target, sender_) : DropReason::none;
  PeerPoints* points = process_.rules().watches(Point::recv) ? points_of(qp.qpn) : nullptr;
  if (is_new && request.bth.destination == qp.qpn)
    log_request(fabric_, sender_, target, request, envelope);

  Envelope seen = envelope;
  static constexpr iovec kNowhere{nullptr, UINT32_MAX};
  if (way_back != DropReason::none) seen.landing = {&kNowhere, 1};
  run_responder(access, qp, request, seen, points != nullptr ? &points->receives : nullptr, reply);
  if (reply.response) {
    log_response(fabric_, target, sender_, *reply.response, envelope);
    if (way_back == DropReason::none) return DropReason::none;
    log_drop(fabric_, target, reply.response->bth.psn, way_back);
    reply.response.reset();
    reply.dropped = way_back;
  } else if (reply.dropped != DropReason::none && !reply.busy) {
    log_drop(fabric_, sender_, request.bth.psn, reply.dropped);
  }
  return DropReason::none;
}

void Router::lose(const ib::Packet& request, const Envelope& envelope, DropReason why,
                  std::string culprit) {
  if (!culprit.empty()) blame(std::move(culprit));
  if (!fabric_.records(Recording::events)) return;
  log_request(fabric_, sender_, peer(request.bth.destination), request, envelope);
  log_drop(fabric_, sender_, request.bth.psn, why);
}

const Endpoint& Router::peer(hw::Qpn qpn) {
  const NumberBlock block = block_of(fabric_, qpn);
  if (const QpContext* qp = find_qp(fabric_, block, qpn)) {
    // Without its attributes, which its owner may be changing.
    last_peer_ = {identity_of(fabric_, block.owner, qp->port), qpn};
    last_peer_.identity.qp = qp->ordinal;
    last_peer_.identity.qp_type = qp->type;
    if (qp->type != IBV_QPT_UD) last_peer_.identity.peer = sender_.identity.port;
  } else if (last_peer_.qpn != qpn) {
    last_peer_ = {.qpn = qpn};
  }
  return last_peer_;
}

std::string Router::describe_loss(DropReason why, hw::Qpn destination) {
  const Identity& to = peer(destination).identity;
  const bool has_culprit = is_injected(why) && !culprit_.empty();
  std::string text = has_culprit && why == DropReason::injected ? concat(culprit_, " dropped it")
                                                                : std::string(describe(why));
  if (has_culprit && why != DropReason::injected) text += concat(", by ", culprit_);
  text += concat(" (from ", describe(fabric_, sender_.identity.port), " to ");
  if (to.process == 0 && remote_) {
    return concat(text, "QP number ", Hex{destination.value()}, " at ", describe(*remote_),
                  ", over the wire)");
  }
  if (to.process == 0) return concat(text, "QP number ", Hex{destination.value()}, ")");
  if (to.rank) text += concat("rank ", *to.rank, ", ");
  return concat(text, to.program.view(), ", process ", to.process, ", QP ", to.qp, ", on ",
                describe(fabric_, to.port), ")");
}

Router::PeerPoints* Router::points_of(hw::Qpn peer) {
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

}  // namespace sv::sim::net
