#include "sim/cm/connections.h"
#include "sim/log/notes.h"
#include "sim/log/reasons.h"
#include "sim/os/text.h"

namespace sv::sim::cm {
namespace {

// What one side offers to initiate, the other must be ready to answer.
Parameters as_received(const Message& message, Family family) {
  Parameters parameters = message.parameters;
  std::swap(parameters.responder_resources, parameters.initiator_depth);
  parameters.private_size = private_data_size(message.kind, family);
  if (message.kind != Kind::req) parameters.retry_count = 0;
  return parameters;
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
    case Cause::no_listener:
      return concat("nothing listens on ", describe(id.destination),
                    " in this port space; a server must run on the same fabric, and call "
                    "rdma_listen first");
    default:
      return concat(name_of_peer(id), " called rdma_reject");
  }
}

}  // namespace

void Connections::receive(const Message& message) {
  if (message.kind == Kind::req || message.kind == Kind::sidr_req) return on_request(message);
  Id* const id = addressee_of(message);
  if (id == nullptr) {
    if (message.kind == Kind::dreq) wire_.send(message.answer(Kind::drep));
    return;
  }
  if (message.then_disconnect != 0) id->doomed = true;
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

void Connections::on_request(const Message& request) {
  if (const auto known = requests_.find(request.from.key()); known != requests_.end()) {
    const Id& id = *known->second;
    if (id.state == State::request_received && !id.is_datagram()) {
      wire_.send(message_of(id, Kind::mra));
    }
    return;
  }
  Id* const listener = listener_for(request.destination);
  const uint8_t qp_type = counterpart_of(request.from.identity.qp_type);
  if (listener == nullptr) {
    wire_.send(request.refusal(Cause::no_listener));
  } else if (listener->qp_type != 0 && listener->qp_type != qp_type) {
    wire_.send(request.refusal(Cause::wrong_qp_type));
  } else if (listener->backlog == 0) {
    note(ids_.fabric(), {.kind = NoteKind::loss, .owner = ids_.self()},
         concat("a connection request to ", describe(request.destination),
                " was dropped, as the listener's backlog is full; it comes again in 4 s"));
  } else {
    open_for(*listener, request);
  }
}

void Connections::open_for(Id& listener, const Message& request) {
  Id& id =
      ids_.create(*listener.channel, listener.space, counterpart_of(request.from.identity.qp_type));
  id.passive = id.is_unseen = id.has_device = id.has_route = true;
  id.state = State::request_received;
  id.doomed = request.then_disconnect != 0;
  id.claim.endpoint = request.destination;
  id.destination = request.source;
  id.route = request.route;
  std::swap(id.route.local, id.route.remote);
  id.peer = request.from;
  name_self(id, {});

  const Parameters offered = as_received(request, request.destination.family);
  id.agreement.send_psn = request.first_psn;
  id.agreement.responder_resources = offered.responder_resources;
  id.agreement.initiator_depth = offered.initiator_depth;
  id.agreement.retry_count = offered.retry_count;
  id.agreement.rnr_retry_count = offered.rnr_retry_count;

  requests_[id.peer.key()] = &id;
  peers_.insert(id.peer.process.value());
  --listener.backlog;
  IdEvent event{.type = EventType::connect_request, .parameters = offered, .subject = id.handle};
  if (id.is_datagram()) event.parameters.qpn = {};
  ids_.report(listener, event);
}

void Connections::on_reply(Id& id, const Message& reply) {
  if (id.state == State::established) return send(id, message_of(id, Kind::rtu));
  if (id.state == State::reply_received) return send(id, message_of(id, Kind::mra));
  if (id.state != State::request_sent) return;

  const Parameters accepted = as_received(reply, id.destination.family);
  id.peer = reply.from;
  id.agreement.send_psn = reply.first_psn;
  id.agreement.responder_resources = accepted.responder_resources;
  id.agreement.initiator_depth = accepted.initiator_depth;
  id.agreement.rnr_retry_count = accepted.rnr_retry_count;
  enter(id, State::reply_received);
  ids_.report(id, {.type = EventType::connect_response, .parameters = accepted});
}

void Connections::on_lookup_reply(Id& id, const Message& reply) {
  if (id.state != State::request_sent) return;
  enter(id, State::closed);
  IdEvent event{.type = EventType::unreachable,
                .status = reply.status,
                .parameters = as_received(reply, id.destination.family)};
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
  id.ending = why_refused(id, message);
  enter(id, State::closed);
  ids_.report_failure(id,
                      {.type = EventType::rejected,
                       .status = message.status,
                       .parameters = as_received(message, id.destination.family)},
                      concat(id.ending, " (reason ", message.status, ")"),
                      message.cause == Cause::rule);
}

void Connections::on_disconnect_request(Id& id, const Message& message) {
  if (id.state == State::time_wait || id.state == State::closed) {
    return send(id, message_of(id, Kind::drep));
  }
  if (id.state != State::established && id.state != State::reply_sent &&
      id.state != State::disconnect_sent) {
    return;
  }
  enter(id, State::disconnect_received);
  if (message.cause != Cause::rule && message.cause != Cause::process_ended) {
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
  ids_.report(id, {.type = EventType::established});
  if (id.doomed) sever(id);
}

void Connections::report_disconnect(Id& id) {
  if (!std::exchange(id.reported_disconnect, true)) {
    ids_.report(id, {.type = EventType::disconnected});
  }
}

void Connections::expire(Id& id) {
  const Fabric& fabric = ids_.fabric();
  if (id.state == State::time_wait) {
    enter(id, State::closed);
    ids_.report(id, {.type = EventType::timewait_exit});
  } else if (id.awaits_listener) {
    resend(id);
  } else if (id.state != State::disconnect_sent && id.silence == DropReason::none &&
             wire_.is_unread(id.peer.process)) {
    // The peer is stopped or starved. Its kernel would have run on, and asked for patience.
    ids_.set_deadline(id, fabric.now() + fabric.scaled(kResponseTimeout));
  } else if (id.state == State::request_sent && id.silence == DropReason::none && id.peer.process &&
             !fabric.is_alive(id.peer.process)) {
    // Its kernel would have refused the request as it died, so that news comes before a retry.
    id.silence = DropReason::peer_dead;
    ids_.set_deadline(id, fabric.now() + fabric.scaled(kResponseTimeout));
  } else if (id.retries_left > 0) {
    --id.retries_left;
    resend(id);
  } else {
    give_up(id);
  }
}

void Connections::give_up(Id& id) {
  const bool disconnecting = id.state == State::disconnect_sent;
  const std::string_view otherwise =
      disconnecting ? "the peer has called neither rdma_disconnect nor rdma_destroy_id"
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

std::vector<ProcessId> Connections::take_dead_peers() {
  std::vector<ProcessId> dead;
  std::erase_if(peers_, [&](uint32_t value) {
    if (ids_.fabric().is_alive(ProcessId(value))) return false;
    dead.emplace_back(value);
    return true;
  });
  return dead;
}

// Messages of the peer's own may still be on their way, so the news queues behind them.
void Connections::mourn(ProcessId peer) {
  ids_.for_each([&](Id& id) {
    if (!id.has_connection() || id.state >= State::disconnect_received) return;
    if (id.peer.process != peer) return;
    Message last = message_of(id, Kind::gone).answer(Kind::gone);
    last.cause = Cause::process_ended;
    last.stands_for = id.state == State::established       ? Kind::dreq
                      : id.state == State::disconnect_sent ? Kind::drep
                      : id.is_datagram()                   ? Kind::sidr_rep
                                                           : Kind::rej;
    wire_.send(last);
  });
}

}  // namespace sv::sim::cm
