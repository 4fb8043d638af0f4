#include "sim/cm/connections.h"

#include "sim/cm/faults.h"
#include "sim/cm/qp_attributes.h"
#include "sim/log/notes.h"
#include "sim/os/error.h"
#include "sim/os/hash.h"
#include "sim/os/system.h"

namespace sv::sim::cm {
namespace {

constexpr uint8_t kMostQpRetries = 7;

// Only the bytes that the program gave are sent, and the rest of the field is zero.
Parameters carried_by(Kind kind, const Id& id, Parameters parameters) {
  const uint8_t size = id.is_stream ? UINT8_MAX : private_data_size(kind, id.claim.endpoint.family);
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
  id.backlog = backlog == 0 ? kMaxBacklog : std::min(backlog, kMaxBacklog);
  id.state = State::listening;
  listeners_.emplace(id.claim.endpoint.port, &id);
}

void Connections::connect(Id& id, const Parameters& parameters) {
  require(id, {State::route_resolved});
  id.is_stream = ids_.fabric().device(id.route.local.port.device).is_iwarp();
  if (id.is_stream) streams_.require_idle(id, parameters.qpn);
  const Kind kind = id.is_datagram() ? Kind::sidr_req : Kind::req;
  const Parameters carried = carried_by(kind, id, parameters);
  ids_.note_if_hasty(id, "rdma_connect", EventType::route_resolved);
  name_self(id, carried.qpn);
  check_reuse(id, "rdma_connect");
  id.agreement.responder_resources = carried.responder_resources;
  id.agreement.initiator_depth = carried.initiator_depth;
  id.agreement.retry_count = carried.retry_count;

  Message request = message_of(id, kind);
  request.parameters = carried;
  request.source = id.claim.endpoint;
  request.destination = id.destination;
  request.route = id.route;
  enter(id, State::request_sent);
  send_until_answered(id, request);
}

void Connections::accept(Id& id, const Parameters& parameters, uint64_t uid) {
  require(id, {State::request_received});
  const Kind kind = id.is_datagram() ? Kind::sidr_rep : Kind::rep;
  Parameters carried;
  try {
    carried = carried_by(kind, id, parameters);
    if (id.is_stream) streams_.require_idle(id, carried.qpn);
  } catch (const Error&) {
    reject(id, {}, kRejectByProgram);  // as Linux does, so that the peer is not left waiting
    throw;
  }
  id.uid = uid;
  name_self(id, carried.qpn);
  check_reuse(id, "rdma_accept");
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
  const bool is_ready = !id.is_stream || streams_.start(id);
  send_until_answered(id, reply);
  if (!is_ready) lose_qp(id);
}

void Connections::establish(Id& id) {
  require(id, {State::reply_received});
  enter(id, State::established);
  send(id, message_of(id, Kind::rtu));
  if (id.disconnect_pending) sever(id);
}

void Connections::reject(Id& id, const Parameters& parameters, RejectReason reason) {
  if (id.is_datagram() || id.is_stream) require(id, {State::request_received});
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
  if (id.state == State::established || (id.is_stream && id.state == State::reply_sent)) {
    hang_up(id);
  } else if (id.state == State::disconnect_received) {
    enter(id, State::time_wait);
    send(id, message_of(id, Kind::drep));
  }
}

// On iWARP nothing waits for the peer's program.
void Connections::hang_up(Id& id) {
  if (id.state == State::reply_sent) ids_.report(id, {.type = EventType::established});
  enter(id, State::disconnect_sent);
  send_until_answered(id, message_of(id, Kind::dreq));
  if (id.is_stream) report_disconnect(id);
}

void Connections::lose_qp(Id& id) {
  if (id.state != State::request_sent) return disconnect(id);
  Message farewell = message_of(id, Kind::rej, kRejectTimeout);
  farewell.cause = Cause::qp_stopped;
  id.ending = "its QP failed or was destroyed before the connection was made";
  enter(id, State::closed);
  send(id, farewell);
  ids_.report_failure(id, {.type = EventType::connect_error, .status = -EINVAL}, id.ending, false);
}

void Connections::notify(Id& id, ibv_event_type event) {
  if (id.is_stream) return;
  if (event != IBV_EVENT_COMM_EST) {
    refuse(EINVAL, "only COMM_EST can be passed on, not ", name_in(kEventNames, event));
  }
  if (id.state == State::established) refuse(EISCONN, "the connection is already established");
  require(id, {State::reply_sent});
  if (id.peer.remote_host != 0) send(id, message_of(id, Kind::established));
  finish_establishing(id);
}

void Connections::abandon(Id& id) {
  std::optional<Message> farewell;
  switch (id.state) {
    case State::listening: {
      const auto [first, last] = listeners_.equal_range(id.claim.endpoint.port);
      listeners_.erase(std::find_if(first, last, [&](auto entry) { return entry.second == &id; }));
      break;
    }
    case State::request_sent:
      if (id.is_datagram()) break;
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
  const bool is_new = id.self.id == 0;
  id.self = {.process = ids_.self(),
             .id = id.serial,
             .identity = identity_of(fabric, ids_.self(), id.route.local.port),
             .qpn = qpn};
  id.self.identity.qp_type = id.qp_type;
  if (const QpContext* qp = own_qp(fabric, ids_.self(), qpn)) id.self.identity.qp = qp->ordinal;
  if (!is_new) return;
  id.agreement.receive_psn = hw::Psn(static_cast<uint32_t>(
      fabric.has_wire() ? os::random_bits()
                        : mix(fabric.config().seed, id.self.identity.process, id.serial)));
}

void Connections::enter(Id& id, State state) {
  const Fabric& fabric = ids_.fabric();
  if (id.is_stream && state == State::time_wait) state = State::closed;
  if (id.is_stream && id.is_live() && state > State::established) streams_.stop(id);
  if (fabric.records(Recording::checks)) track_time_wait(id, state);
  id.state = state;
  id.unanswered.reset();
  ids_.set_deadline(id, state == State::time_wait
                            ? fabric.now() + fabric.scaled(time_wait_of(id.route))
                            : kNever);
  if (state < State::time_wait) return;
  const auto forget = [&](auto& table, const auto& key) {
    const auto entry = table.find(key);
    if (entry != table.end() && entry->second == &id) table.erase(entry);
  };
  forget(requests_, id.peer.key());
  forget(remote_qps_, qp_name_of(id.peer));
}

// An id that is destroyed reports no TIMEWAIT_EXIT, but its QP has the same time to wait.
void Connections::track_time_wait(const Id& id, State next) {
  const uint32_t qp = id.self.identity.qp;
  if (qp == 0 || id.is_stream || id.qp_type == IBV_QPT_XRC_RECV) return;
  if (next == State::established) reusable_at_[qp] = kNever;
  const auto entry = reusable_at_.find(qp);
  if (entry == reusable_at_.end() || entry->second != kNever || next < State::time_wait) return;
  entry->second = ids_.fabric().now() + ids_.fabric().scaled(time_wait_of(id.route));
}

void Connections::check_reuse(const Id& id, std::string_view call) {
  const uint32_t qp = id.self.identity.qp;
  const auto earlier = reusable_at_.extract(qp);
  if (earlier.empty() || earlier.mapped() <= ids_.fabric().now()) return;
  note(ids_.fabric(),
       {.kind = NoteKind::finding,
        .owner = ids_.self(),
        .qp = qp,
        .with_stack = true,
        .check = Check::qp_reused_early},
       concat(call, " is given QP ", qp, ", whose last connection ",
              earlier.mapped() == kNever ? "has not ended" : "is still in its time-wait",
              ", so packets of that one can still arrive"));
}

void Connections::send_until_answered(Id& id, const Message& message) {
  id.unanswered = std::make_unique<Message>(message);
  id.retries_left = kRetries;
  resend(id);
}

void Connections::resend(Id& id) {
  const Fabric& fabric = ids_.fabric();
  ids_.set_deadline(id, fabric.now() + fabric.scaled(kResponseTimeout));
  send(id, *id.unanswered);
}

}  // namespace sv::sim::cm
