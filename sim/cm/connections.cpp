#include "sim/cm/connections.h"

#include "sim/cm/faults.h"
#include "sim/cm/qp_attributes.h"
#include "sim/log/allowances.h"
#include "sim/os/error.h"
#include "sim/os/hash.h"

namespace sv::sim::cm {
namespace {

constexpr uint8_t kMostQpRetries = 7;

// They allow for the scheduler, so time_scale leaves them alone.
constexpr Duration kListenGrace = std::chrono::milliseconds(500);
constexpr Duration kListenLook = std::chrono::milliseconds(1);

// Only the bytes that the program gave are sent, and the rest of the field is zero.
Parameters carried_by(Kind kind, const Id& id, Parameters parameters) {
  const uint8_t size = private_data_size(kind, id.claim.endpoint.family);
  if (parameters.private_size > size) {
    refuse(EINVAL, parameters.private_size, " bytes of private data do not fit: a ", name_of(kind),
           " carries ", size);
  }
  std::ranges::fill(std::span(parameters.private_data).subspan(parameters.private_size), 0);
  parameters.retry_count = std::min(parameters.retry_count, kMostQpRetries);
  parameters.rnr_retry_count = std::min(parameters.rnr_retry_count, kMostQpRetries);
  parameters.flow_control &= 1;
  parameters.srq = parameters.srq != 0;
  return parameters;
}

Duration time_wait_of(const Route& route) {
  return std::chrono::milliseconds(int64_t{1} << std::max(route.ack_timeout() - 8, 0));
}

}  // namespace

void Connections::listen(Id& id, uint32_t backlog) {
  require(id, {State::bound});
  ports_.listen(id.binding, id.claim);
  id.claim.reusable = false;
  id.backlog = backlog == 0 ? kMaxBacklog : std::min(backlog, kMaxBacklog);
  id.state = State::listening;
  listeners_.emplace(id.binding.port, &id);
}

void Connections::connect(Id& id, const Parameters& parameters) {
  require(id, {State::route_resolved});
  const Kind kind = id.is_datagram() ? Kind::sidr_req : Kind::req;
  const Parameters carried = carried_by(kind, id, parameters);
  ids_.note_if_hasty(id, "rdma_connect", EventType::route_resolved);
  name_self(id, carried.qpn);
  id.agreement.responder_resources = carried.responder_resources;
  id.agreement.initiator_depth = carried.initiator_depth;
  id.agreement.retry_count = carried.retry_count;

  Message request = message_of(id, kind);
  request.parameters = carried;
  request.source = id.claim.endpoint;
  request.destination = id.destination;
  request.route = id.route;
  id.give_up_at = ids_.fabric().now() + kListenGrace;
  enter(id, State::request_sent);
  send_until_answered(id, request);
}

void Connections::accept(Id& id, const Parameters& parameters, uint64_t uid) {
  require(id, {State::request_received});
  const Kind kind = id.is_datagram() ? Kind::sidr_rep : Kind::rep;
  Parameters carried;
  try {
    carried = carried_by(kind, id, parameters);
  } catch (const Error&) {
    reject(id, {}, kRejectByProgram);  // as Linux does, so that the peer is not left waiting
    throw;
  }
  id.uid = uid;
  name_self(id, carried.qpn);
  Message reply = message_of(id, kind);
  reply.parameters = carried;
  if (id.is_datagram()) {
    if (carried.qkey != 0 && id.claim.endpoint.family == Family::ib) id.qkey = carried.qkey;
    reply.parameters.qkey = qkey_of(id);
    enter(id, State::closed);
    return send(id, reply);
  }
  id.agreement.responder_resources = carried.responder_resources;
  id.agreement.initiator_depth = carried.initiator_depth;
  enter(id, State::reply_sent);
  send_until_answered(id, reply);
}

void Connections::establish(Id& id) {
  require(id, {State::reply_received});
  enter(id, State::established);
  send(id, message_of(id, Kind::rtu));
  if (id.doomed) sever(id);
}

void Connections::reject(Id& id, const Parameters& parameters, RejectReason reason) {
  if (id.is_datagram()) require(id, {State::request_received});
  require(id,
          {State::request_received, State::request_sent, State::reply_sent, State::reply_received});
  Message refusal = id.is_datagram() ? message_of(id, Kind::sidr_rep, kLookupRejected)
                                     : message_of(id, Kind::rej, reason);
  refusal.parameters = carried_by(refusal.kind, id, parameters);
  id.ending = "it has rejected the connection";
  enter(id, State::closed);
  send(id, refusal);
}

// In any other state of a connection, Linux does nothing and reports success.
void Connections::disconnect(Id& id) {
  if (!id.has_connection()) require(id, {State::established});
  if (id.state == State::established) {
    enter(id, State::disconnect_sent);
    send_until_answered(id, message_of(id, Kind::dreq));
  } else if (id.state == State::disconnect_received) {
    enter(id, State::time_wait);
    send(id, message_of(id, Kind::drep));
  }
}

void Connections::notify(Id& id, ibv_event_type event) {
  if (event != IBV_EVENT_COMM_EST) {
    refuse(EINVAL, "only COMM_EST can be passed on, not ", name_in(kEventNames, event));
  }
  if (id.state == State::established) refuse(EISCONN, "the connection is already established");
  require(id, {State::reply_sent});
  finish_establishing(id);
}

void Connections::abandon(Id& id) {
  std::optional<Message> farewell;
  switch (id.state) {
    case State::listening: {
      const auto [first, last] = listeners_.equal_range(id.binding.port);
      listeners_.erase(std::find_if(first, last, [&](auto entry) { return entry.second == &id; }));
      break;
    }
    case State::request_sent:
      if (id.is_datagram() || id.awaits_listener) break;
      farewell = message_of(id, Kind::rej, kRejectTimeout);
      break;
    case State::request_received:
    case State::reply_sent:
    case State::reply_received:
      farewell = id.is_datagram() ? message_of(id, Kind::sidr_rep, kLookupRejected)
                                  : message_of(id, Kind::rej, kRejectByProgram);
      break;
    case State::established:
      // An XRC target QP may outlive its id.
      if (id.qp_type != IBV_QPT_XRC_RECV) farewell = message_of(id, Kind::dreq);
      break;
    case State::disconnect_received:
      farewell = message_of(id, Kind::drep);
      break;
    default:
      break;
  }
  enter(id, State::closed);
  if (!farewell) return;
  farewell->cause = Cause::id_destroyed;
  send(id, *farewell);
}

void Connections::sever(Id& id) {
  if (id.state != State::established) return;
  Message request = message_of(id, Kind::dreq);
  request.cause = Cause::rule;
  send(id, request);
  on_disconnect_request(id, request);
}

Message Connections::message_of(const Id& id, Kind kind, int32_t status) const {
  return {.kind = kind,
          .status = status,
          .from = id.self,
          .to = id.peer,
          .first_psn = id.agreement.receive_psn};
}

void Connections::name_self(Id& id, hw::Qpn qpn) {
  const Fabric& fabric = ids_.fabric();
  id.self = {.process = ids_.self(),
             .id = id.serial,
             .identity = identity_of(fabric, ids_.self(), id.route.local.port),
             .qpn = qpn};
  id.self.identity.qp_type = id.qp_type;
  if (const QpContext* qp = own_qp(fabric, ids_.self(), qpn)) id.self.identity.qp = qp->ordinal;
  id.agreement.receive_psn = hw::Psn(
      static_cast<uint32_t>(mix(fabric.config().seed, id.self.identity.process, id.serial)));
}

void Connections::enter(Id& id, State state) {
  id.state = state;
  id.unanswered.reset();
  id.awaits_listener = false;
  const Fabric& fabric = ids_.fabric();
  ids_.set_deadline(id, state == State::time_wait
                            ? fabric.now() + fabric.scaled(time_wait_of(id.route))
                            : kNever);
  if (state < State::time_wait || !id.passive) return;
  const auto entry = requests_.find(id.peer.key());
  if (entry != requests_.end() && entry->second == &id) requests_.erase(entry);
}

void Connections::send(Id& id, const Message& message) { id.silence = wire_.send(message); }

void Connections::send_until_answered(Id& id, const Message& message) {
  id.unanswered = std::make_unique<Message>(message);
  id.retries_left = kRetries;
  resend(id);
}

// A server may give out its port just before it listens, or do so over an earlier connection to
// that same port. Over a network it wins that race; here the client that it woke often takes its
// processor. The other schedules leave the race open.
bool Connections::expects_listener(const Id& id) const {
  const FabricConfig& config = ids_.fabric().config();
  return config.allows(Allowance::late_listener) && config.schedule == Schedule::eager &&
         !config.virtual_clock && ids_.fabric().now() < id.give_up_at &&
         !ports_.listener_for(id.destination) &&
         (ports_.is_bound(id.destination) || is_connected_to(id.destination));
}

bool Connections::is_connected_to(const Endpoint& place) const {
  bool found = false;
  ids_.for_each([&](const Id& id) {
    found = found || (id.state == State::established && id.destination.port == place.port &&
                      id.destination.address == place.address);
  });
  return found;
}

void Connections::resend(Id& id) {
  const Fabric& fabric = ids_.fabric();
  if (id.state == State::request_sent) {
    const bool has_waited = std::exchange(id.awaits_listener, expects_listener(id));
    if (id.awaits_listener) return ids_.set_deadline(id, fabric.now() + kListenLook);
    // Whoever listens now: the server may have been started again since the last try.
    const ProcessId server = ports_.listener_for(id.destination);
    if (server || !fabric.is_alive(id.peer.process)) {
      id.peer = {.process = server, .identity = {.port = id.route.remote.port}};
      if (server) id.peer.identity = identity_of(fabric, server, id.route.remote.port);
    }
    if (server && has_waited) {
      note_rescue(ids_.fabric(), ids_.self(), id.self.identity.qp, Allowance::late_listener,
                  concat("a request came to ", describe(id.destination), " before rdma_listen"));
    }
    if (server) peers_.insert(server.value());
    id.unanswered->to = id.peer;
  }
  ids_.set_deadline(id, fabric.now() + fabric.scaled(kResponseTimeout));
  send(id, *id.unanswered);
}

}  // namespace sv::sim::cm
