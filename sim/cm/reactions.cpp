#include "sim/cm/connections.h"
#include "sim/log/allowances.h"
#include "sim/log/reasons.h"
#include "sim/os/text.h"

namespace sv::sim::cm {
namespace {

// What one side offers to initiate, the other must be ready to answer.
Parameters as_received(const Message& message, const Id& id) {
  Parameters parameters = message.parameters;
  std::swap(parameters.responder_resources, parameters.initiator_depth);
  if (!id.is_stream) {
    parameters.private_size = private_data_size(message.kind, id.destination.family);
    if (message.kind != Kind::req) parameters.retry_count = 0;
    return parameters;
  }
  // MPA carries no more than this, and does not pad.
  return {.responder_resources = parameters.responder_resources,
          .initiator_depth = parameters.initiator_depth,
          .private_size = parameters.private_size,
          .private_data = parameters.private_data};
}

uint8_t counterpart_of(uint8_t qp_type) {
  return qp_type == IBV_QPT_XRC_SEND ? uint8_t{IBV_QPT_XRC_RECV} : qp_type;
}

std::string name_of_peer(const Id& id) {
  const Identity& peer = id.peer.identity;
  if (peer.process == 0) return describe(id.destination);
  return concat(peer.program.view(), " (process ", peer.process, ") at ", describe(id.destination));
}

std::string why_refused(const Id& id, const Message& message) {
  switch (message.cause) {
    case Cause::rule:
      return concat("a rule refused the connection with ", name_of_peer(id));
    case Cause::process_ended:
      return concat(name_of_peer(id), " ended before the connection was made");
    case Cause::id_destroyed:
      return concat(name_of_peer(id), " destroyed its id before the connection was made");
    case Cause::wrong_qp_type:
      return concat(name_of_peer(id), " listens for another type of QP");
    case Cause::backlog_full:
      return concat("the backlog of ", name_of_peer(id), " is full");
    case Cause::stale:
      return concat(name_of_peer(id), " still has a connection with QP number ",
                    Hex{id.self.qpn.value()}, ", so it takes this one for stale and ends that one");
    case Cause::qp_stopped:
      return concat("the QP of ", name_of_peer(id), " stopped before the connection was made");
    case Cause::no_listener:
      return concat("nothing listens on ", describe(id.destination),
                    " in this port space; a server must ",
                    id.route.remote.beyond_wire ? "" : "run on the same fabric, and ",
                    "call rdma_listen first");
    case Cause::unknown:
      return concat(name_of_peer(id), " rejected the connection");
    default:
      return concat(name_of_peer(id), " called rdma_reject");
  }
}

}  // namespace

void Connections::receive(const Message& message) {
  if (is_request(message.kind)) return on_request(message);
  Id* const id = addressee_of(message);
  if (id == nullptr) {
    if (message.kind == Kind::dreq) network_.answer(message.answer(Kind::drep));
    return;
  }
  if (message.then_disconnect != 0) id->disconnect_pending = true;
  const Fabric& fabric = ids_.fabric();
  switch (message.kind) {
    case Kind::rep:
      return on_reply(*id, message);
    case Kind::sidr_rep:
      return on_lookup_reply(*id, message);
    case Kind::rej:
      return on_reject(*id, message);
    case Kind::dreq:
      return on_disconnect_request(*id, message);
    case Kind::failure:
      return on_failure(*id, message);
    case Kind::gone:
      return on_peer_gone(*id, message);
    case Kind::rtu:
      if (id->state == State::reply_sent) finish_establishing(*id);
      return;
    case Kind::drep:
      if (id->state != State::disconnect_sent && id->state != State::disconnect_received) return;
      enter(*id, State::time_wait);
      return report_disconnect(*id);
    case Kind::mra:
      if (id->state != State::request_sent && id->state != State::reply_sent) return;
      return ids_.set_deadline(*id, fabric.now() + fabric.scaled(kProgramTimeout));
    default:
      return;
  }
}

Id* Connections::addressee_of(const Message& message) const {
  if (message.to.id == 0) {
    const auto entry = requests_.find(message.from.key());
    return entry == requests_.end() ? nullptr : entry->second;
  }
  Id* const id = ids_.with_serial(message.to.id);
  if (id == nullptr || !id->has_connection()) return nullptr;
  const bool is_of_peer =
      id->peer.id == 0 || message.from.id == 0 || id->peer.key() == message.from.key();
  return is_of_peer ? id : nullptr;
}

Id* Connections::listener_for(const Endpoint& destination) const {
  const auto [first, last] = listeners_.equal_range(destination.port);
  const auto entry =
      std::find_if(first, last, [&](auto next) { return next.second->claim.covers(destination); });
  return entry == last ? nullptr : entry->second;
}

Connections::QpName Connections::qp_name_of(const End& end) {
  return {end.remote_host ^ end.process.value(), end.qpn.value(), end.identity.qp};
}

// If a request or a reply names a QP that is connected here already, its sender must have lost that
// connection. Both are then ended (cm.c, cm_insert_remote_qpn).
bool Connections::is_stale(const Message& message) {
  const auto known = remote_qps_.find(qp_name_of(message.from));
  if (known == remote_qps_.end()) return false;
  if (message.from.identity.qp == 0 && message.from.remote_host == 0 &&
      ids_.fabric().config().allows(Allowance::made_up_qp_numbers)) {
    note_rescue(ids_.fabric(), ids_.self(), 0, Allowance::made_up_qp_numbers,
                concat("two connections of one peer name QP number ", Hex{message.from.qpn.value()},
                       ", and Linux would reject the second as stale"));
    return false;
  }
  Id& earlier = *known->second;
  network_.answer(message.refusal(Cause::stale));
  if (earlier.state == State::established) hang_up(earlier);
  return true;
}

void Connections::on_request(const Message& request) {
  if (const auto known = requests_.find(request.from.key()); known != requests_.end()) {
    const Id& id = *known->second;
    if (id.state == State::request_received && !id.is_datagram()) {
      network_.answer(message_of(id, Kind::mra));
    }
    return;
  }
  if (request.kind == Kind::req && is_stale(request)) return;
  Id* const listener = listener_for(request.destination);
  const uint8_t qp_type = counterpart_of(request.from.identity.qp_type);
  if (listener == nullptr) {
    network_.answer(request.refusal(Cause::no_listener));
  } else if (listener->qp_type != 0 && listener->qp_type != qp_type) {
    network_.answer(request.refusal(Cause::wrong_qp_type));
  } else if (listener->backlog != 0) {
    open_for(*listener, request);
  } else if (request.kind == Kind::sidr_req ||
             ids_.fabric().device(request.route.remote.port.device).is_iwarp()) {
    // Only a REQ is left to come again (cm.c, cm_destroy_id).
    network_.answer(request.refusal(Cause::backlog_full));
  } else {
    note(ids_.fabric(), {.kind = NoteKind::loss, .owner = ids_.self()},
         concat("a connection request to ", describe(request.destination),
                " was dropped, as the listener's backlog is full; it comes again in 4 s"));
  }
}

void Connections::open_for(Id& listener, const Message& request) {
  Id& id =
      ids_.create(*listener.channel, listener.space, counterpart_of(request.from.identity.qp_type));
  id.passive = id.is_unseen = id.has_device = id.has_route = true;
  id.state = State::request_received;
  id.disconnect_pending = request.then_disconnect != 0;
  id.claim.endpoint = request.destination;
  id.destination = request.source;
  id.route = request.route;
  std::swap(id.route.local, id.route.remote);
  id.is_stream = ids_.fabric().device(id.route.local.port.device).is_iwarp();
  id.peer = request.from;
  name_self(id, {});

  const Parameters offered = as_received(request, id);
  id.agreement.send_psn = request.first_psn;
  id.agreement.responder_resources = offered.responder_resources;
  id.agreement.initiator_depth = offered.initiator_depth;
  id.agreement.retry_count = offered.retry_count;
  id.agreement.rnr_retry_count = offered.rnr_retry_count;

  requests_[id.peer.key()] = &id;
  if (!id.is_datagram()) remote_qps_[qp_name_of(id.peer)] = &id;
  --listener.backlog;
  IdEvent event{.type = EventType::connect_request, .parameters = offered, .subject = id.handle};
  if (id.is_datagram()) event.parameters.qpn = {};
  ids_.report(listener, event);
}

void Connections::on_reply(Id& id, const Message& reply) {
  if (id.state == State::established) return send(id, message_of(id, Kind::rtu));
  if (id.state == State::reply_received) return send(id, message_of(id, Kind::mra));
  if (id.state != State::request_sent || is_stale(reply)) return;

  const Parameters accepted = as_received(reply, id);
  id.peer = reply.from;
  id.agreement.send_psn = reply.first_psn;
  id.agreement.responder_resources = accepted.responder_resources;
  id.agreement.initiator_depth = accepted.initiator_depth;
  id.agreement.rnr_retry_count = accepted.rnr_retry_count;
  remote_qps_[qp_name_of(id.peer)] = &id;
  if (id.is_stream && !streams_.start(id)) return lose_qp(id);
  enter(id, State::reply_received);
  ids_.report(id, {.type = id.is_stream ? EventType::established : EventType::connect_response,
                   .parameters = accepted});
  if (id.is_stream) establish(id);
}

void Connections::on_lookup_reply(Id& id, const Message& reply) {
  if (id.state != State::request_sent) return;
  enter(id, State::closed);
  IdEvent event{
      .type = EventType::unreachable, .status = reply.status, .parameters = as_received(reply, id)};
  if (reply.status != 0) {
    id.ending = why_refused(id, reply);
    return ids_.report_failure(id, event, id.ending, reply.cause == Cause::rule);
  }
  id.peer = reply.from;
  id.qkey = reply.parameters.qkey;
  event.type = EventType::established;
  event.path = path_of(ids_.fabric(), id.route);
  ids_.report(id, event);
}

void Connections::on_reject(Id& id, const Message& message) {
  if (id.state > State::disconnect_sent) return;
  if (id.is_stream && id.state >= State::reply_sent) return on_disconnect_request(id, message);
  // TCP refuses where nobody listens, and all else resets it.
  const int32_t status = !id.is_stream                         ? message.status
                         : message.cause == Cause::no_listener ? -ECONNREFUSED
                                                               : -ECONNRESET;
  id.ending = why_refused(id, message);
  enter(id, State::closed);
  ids_.report_failure(
      id, {.type = EventType::rejected, .status = status, .parameters = as_received(message, id)},
      concat(id.ending, " (reason ", status, ")"), message.cause == Cause::rule);
}

void Connections::on_disconnect_request(Id& id, const Message& message) {
  if (id.state == State::time_wait || id.state == State::closed) {
    return send(id, message_of(id, Kind::drep));
  }
  if (id.state != State::established && id.state != State::reply_sent &&
      id.state != State::disconnect_sent) {
    return;
  }
  if (id.is_stream && id.state == State::reply_sent) {
    ids_.report(id, {.type = EventType::established});
  }
  enter(id, State::disconnect_received);
  if (id.is_stream) disconnect(id);
  if (id.reported_disconnect ||
      (message.cause != Cause::rule && message.cause != Cause::process_ended)) {
    return report_disconnect(id);
  }
  id.reported_disconnect = true;
  ids_.report_failure(id, {.type = EventType::disconnected},
                      message.cause == Cause::rule
                          ? concat("a rule ended the connection with ", name_of_peer(id))
                          : concat(name_of_peer(id), " ended without disconnecting"),
                      message.cause == Cause::rule);
}

void Connections::on_failure(Id& id, const Message& message) {
  if (id.state >= State::time_wait) return;
  id.ending = concat("a rule failed the exchange with ", name_of_peer(id));
  id.reported_disconnect = message.event == EventType::disconnected;
  enter(id, id.reported_disconnect ? State::time_wait : State::closed);
  ids_.report_failure(id, {.type = message.event, .status = message.status}, id.ending, true);
}

void Connections::on_peer_gone(Id& id, Message message) {
  if (id.state >= State::disconnect_received) return;
  if (id.state == State::established) {
    if (id.qp_type != IBV_QPT_XRC_SEND) on_disconnect_request(id, message);
  } else if (id.state == State::disconnect_sent) {
    enter(id, State::time_wait);
    report_disconnect(id);
  } else if (id.is_datagram()) {
    message.status = kLookupRejected;
    on_lookup_reply(id, message);
  } else {
    message.kind = Kind::rej;
    message.status = id.state == State::request_received ? kRejectTimeout : kRejectByProgram;
    on_reject(id, message);
  }
}

void Connections::finish_establishing(Id& id) {
  enter(id, State::established);
  if (id.is_stream) streams_.confirm(id);
  ids_.report(id, {.type = EventType::established});
  if (id.disconnect_pending) sever(id);
}

void Connections::report_disconnect(Id& id) {
  if (!std::exchange(id.reported_disconnect, true)) {
    ids_.report(id, {.type = EventType::disconnected});
  }
}

void Connections::expire(Id& id) {
  if (id.state == State::time_wait) {
    enter(id, State::closed);
    ids_.report(id, {.type = EventType::timewait_exit});
  } else if (id.retries_left > 0) {
    --id.retries_left;
    resend(id);
  } else {
    give_up(id);
  }
}

void Connections::give_up(Id& id) {
  if (id.reported_disconnect) return enter(id, State::time_wait);
  const bool disconnecting = id.state == State::disconnect_sent;
  const std::string_view otherwise =
      disconnecting ? "the peer has called neither rdma_disconnect nor rdma_destroy_id"
      : id.route.remote.beyond_wire
          ? "no RoCE device is at that address, UDP port 4791 is blocked, or its program gave none"
          : "the peer's program gave none, its backlog stayed full, or they were lost";
  id.ending = concat("a ", name_of(id.unanswered->kind), " was sent ", kRetries + 1, " times to ",
                     name_of_peer(id), ", and no answer came because ",
                     id.silence == DropReason::none ? otherwise : describe(id.silence));
  id.reported_disconnect = disconnecting;
  enter(id, disconnecting ? State::time_wait : State::closed);
  ids_.report_failure(id,
                      {.type = disconnecting ? EventType::disconnected : EventType::unreachable,
                       .status = -ETIMEDOUT},
                      id.ending,
                      id.silence != DropReason::none && id.silence != DropReason::peer_dead);
}

}  // namespace sv::sim::cm
