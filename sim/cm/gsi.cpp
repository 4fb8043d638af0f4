#include "sim/cm/gsi.h"

#include "sim/cm/mads.h"
#include "sim/fabric/wire.h"
#include "sim/os/hash.h"

namespace sv::sim::cm {
namespace {

constexpr size_t kMostConnections = 1 << 17;
// Twice what a peer waits in all for a program that has yet to answer.
constexpr Duration kLongestSilence = std::chrono::minutes(5);

enum Answered : uint8_t { kAnswersReq, kAnswersRep, kAnswersOther };

}  // namespace

Gsi::Gsi(Process& process, wire::Port& port)
    : process_(process),
      fabric_(process.fabric()),
      ports_(fabric_, open_region(fabric_), process.id()),
      transit_(process),
      egress_(fabric_, port) {}

Time Gsi::work(Time now) {
  for (const net::ArrivedFrame& frame : net::collect_frames(process_, net::Channel::data).frames) {
    wire::ReceivedMad received{};
    if (frame.bytes.size() != sizeof received) continue;
    std::memcpy(static_cast<void*>(&received), frame.bytes.data(), sizeof received);
    receive(received);
  }
  do {
    while (const auto message = transit_.take_due(std::max(now, fabric_.now()))) pass_out(*message);
  } while (transit_.collect());
  egress_.flush();
  return transit_.next_deadline();
}

// Null if there are too many.
Gsi::Connection* Gsi::open(const ib::Flow& flow, bool is_passive) {
  if (connections_.size() >= kMostConnections) return nullptr;
  uint32_t id = 0;
  while (id == 0 || connections_.contains(id)) id = static_cast<uint32_t>(os::random_bits());
  const auto [high, low] = as_gid(flow.destination).global;
  return &(connections_[id] = {.remote = {process_.id(), id, {kWirePort}, {}, mix(high, low) | 1},
                               .flow = flow,
                               .transaction = os::random_bits(),
                               .is_passive = is_passive});
}

void Gsi::close(const Connection& connection) {
  connection.is_passive ? passive_.erase({connection.flow.destination, connection.remote_id})
                        : active_.erase(connection.local.key());
  connections_.erase(static_cast<uint32_t>(connection.remote.id));
}

// Only its peer's address can speak for a connection.
Gsi::Connection* Gsi::find(const ib::CmMad& mad, const ib::Flow& flow) {
  auto id = static_cast<uint32_t>(mad.remote_id);
  if (const auto known = passive_.find({flow.source, mad.local_id});
      id == 0 && known != passive_.end()) {
    id = known->second;
  }
  const auto entry = connections_.find(id);
  if (entry == connections_.end()) return nullptr;
  Connection& connection = entry->second;
  const bool is_its_peers = connection.flow.destination == flow.source &&
                            (connection.remote_id == 0 || connection.remote_id == mad.local_id);
  return is_its_peers ? &connection : nullptr;
}

Gsi::Connection* Gsi::find(const Message& message) {
  auto id = static_cast<uint32_t>(message.to.id);
  if (const auto known = active_.find(message.from.key()); known != active_.end())
    id = known->second;
  const auto entry = connections_.find(id);
  return entry == connections_.end() ? nullptr : &entry->second;
}

void Gsi::receive(const wire::ReceivedMad& received) {
  const ib::Flow& flow = received.flow;
  if (!fabric_.is_active(kWirePort)) return;
  const std::optional<ib::CmMad> mad = ib::decode_cm(received.mad);
  std::optional<Message> message = mad ? message_of(fabric_, *mad, flow) : std::nullopt;
  if (!mad || !message) {
    const std::optional<ib::Mad> refusal = ib::refusal_of(received.mad);
    return refusal ? send(*refusal, flow.reversed(), received.source)
                   : count(fabric_, kWirePort, Counter::port_rcv_errors);
  }
  Connection* connection = find(*mad, flow);
  if (connection == nullptr && is_request(message->kind)) connection = open(flow.reversed(), true);
  if (connection == nullptr) {
    if (message->kind != Kind::dreq) return;
    return send(
        ib::encode({ib::CmAttribute::drep, mad->transaction, mad->remote_id, mad->local_id}),
        flow.reversed());
  }
  if (message->kind == Kind::dreq && hw::Qpn(mad->qpn) != connection->local.qpn) return;
  if (is_request(message->kind)) take_request(*connection, *mad, *message);
  if (message->kind == Kind::dreq) connection->transaction = mad->transaction;
  if (message->kind == Kind::rep && !connection->is_passive) {
    connection->remote_id = static_cast<uint32_t>(mad->local_id);
    connection->remote.qpn = message->from.qpn;
  }
  message->from = connection->remote;
  message->to = connection->local;
  // The kernel would ask for patience on behalf of a program that is stopped.
  if (message->kind == Kind::req && connection->last == Kind::req &&
      transit_.has_left_unread(connection->local.process, connection->heard_at)) {
    return send(*connection, {.kind = Kind::mra});
  }
  transit_.send(*message);
  advance(*connection, message->kind, false);
}

void Gsi::take_request(Connection& connection, const ib::CmMad& mad, const Message& request) {
  if (connection.local.id != 0) return;
  const ProcessId listener = ports_.listener_for(0, request.destination);
  connection.local = {.process = listener};
  if (listener) connection.local.identity = identity_of(fabric_, listener, kWirePort);
  connection.remote.qpn = request.from.qpn;
  connection.remote.identity.qp_type = request.from.identity.qp_type;
  connection.remote_id = static_cast<uint32_t>(mad.local_id);
  connection.transaction = mad.transaction;
  connection.service_id = mad.service_id;
  passive_[{connection.flow.destination, connection.remote_id}] =
      static_cast<uint32_t>(connection.remote.id);
}

void Gsi::pass_out(Message message) {
  Connection* connection = find(message);
  if (connection == nullptr && is_request(message.kind)) {
    connection = open(
        {as_ip(gid_of(fabric_, message.route.local)), as_ip(gid_of(fabric_, message.route.remote))},
        false);
    if (connection != nullptr) active_[message.from.key()] = connection->remote.id;
  }
  if (connection == nullptr || message.kind == Kind::gone) return;
  if (message.kind == Kind::established) return advance(*connection, Kind::rtu, false);
  if (message.from.id != 0) connection->local = message.from;
  if (message.then_disconnect != 0) connection->ends_when_established = true;
  if (message.kind == Kind::failure) {
    const bool is_lookup = connection->last == Kind::sidr_req;
    message = {.kind = connection->last == Kind::rtu ? Kind::dreq
                       : is_lookup                   ? Kind::sidr_rep
                                                     : Kind::rej,
               .status = is_lookup ? int{kLookupRejected} : int{kRejectByProgram}};
  }
  send(*connection, message);
  advance(*connection, message.kind, true);
}

// The connection may be gone after it.
void Gsi::advance(Connection& connection, Kind kind, bool is_ours) {
  if (kind == Kind::rej || kind == Kind::drep || kind == Kind::sidr_rep) return close(connection);
  connection.heard_at = fabric_.now();
  // The kinds that are left are in the order of a connection's life, but for MRA.
  if (kind == Kind::mra || kind < connection.last) return;
  connection.last = kind;
  connection.last_was_ours = is_ours;
  if (kind != Kind::rtu || !std::exchange(connection.ends_when_established, false)) return;
  const Message end{
      .kind = Kind::dreq, .cause = Cause::rule, .from = connection.remote, .to = connection.local};
  send(connection, end);
  transit_.send(end);
}

void Gsi::tidy() {
  std::vector<uint32_t> ended;
  for (const auto& [id, connection] : connections_) {
    const bool is_silent =
        connection.last != Kind::rtu && fabric_.now() - connection.heard_at > kLongestSilence;
    if (is_silent || !fabric_.is_alive(connection.local.process)) ended.push_back(id);
  }
  // What the dead sent comes first.
  work(fabric_.now());
  for (const uint32_t id : ended) {
    const auto entry = connections_.find(id);
    if (entry == connections_.end()) continue;
    const Connection& connection = entry->second;
    const bool is_ours = connection.last_was_ours;
    // As cm.c's cm_destroy_id.
    Message farewell{.kind = Kind::rej, .status = kRejectByProgram};
    if (connection.last == Kind::req && is_ours) farewell.status = kRejectTimeout;
    if (connection.last == Kind::rtu) farewell = {.kind = Kind::dreq};
    if (connection.last == Kind::dreq) farewell = {.kind = Kind::drep};
    if (connection.last == Kind::sidr_req)
      farewell = {.kind = Kind::sidr_rep, .status = kLookupRejected};
    const bool owes_nothing =
        is_ours && (connection.last == Kind::dreq || connection.last == Kind::sidr_req);
    if (!owes_nothing && !fabric_.is_alive(connection.local.process) &&
        obstacle_between(fabric_, connection.local.identity, connection.remote.identity) ==
            DropReason::none) {
      send(connection, farewell);
    }
    close(connection);
  }
  egress_.flush();
}

void Gsi::send(const Connection& connection, const Message& message) {
  ib::CmMad mad = mad_of(fabric_, message);
  mad.transaction = connection.transaction;
  mad.local_id = connection.remote.id;
  mad.remote_id = connection.remote_id;
  mad.answered = connection.last_was_ours || connection.last > Kind::rep ? kAnswersOther
                 : connection.is_passive                                 ? kAnswersReq
                                                                         : kAnswersRep;
  if (message.kind == Kind::dreq) mad.qpn = connection.remote.qpn.value();
  if (message.kind == Kind::sidr_rep) mad.service_id = connection.service_id;
  for (int copy = 0; copy <= message.duplicates; ++copy) send(ib::encode(mad), connection.flow);
}

void Gsi::send(const ib::Mad& mad, const ib::Flow& flow, hw::Qpn destination) {
  const iovec payload = piece(mad.data(), mad.size());
  egress_.add({.bth = {.service = ib::Service::ud,
                       .operation = ib::Operation::send_only,
                       .destination = destination,
                       .psn = std::exchange(psn_, psn_ + 1)},
               .deth = {ib::kGsiQkey, ib::kGsiQpn},
               .length = static_cast<uint32_t>(mad.size()),
               .payload = {&payload, 1}},
              flow);
}

}  // namespace sv::sim::cm
