#include "sim/cm/remote_hosts.h"

#include "sim/fabric/wire.h"
#include "sim/log/allowances.h"

namespace sv::sim::cm {
namespace {

// They allow for the scheduler, so time_scale leaves them alone.
constexpr Duration kListenGrace = std::chrono::milliseconds(500);
constexpr Duration kListenLook = std::chrono::milliseconds(1);

}  // namespace

void RemoteHosts::send(Id& id, const Message& message) {
  Message addressed = message;
  if (is_request(message.kind)) {
    if (!find_listener(id)) return;
    addressed.to = id.peer;
  } else if (id.awaits_listener) {
    return;  // nobody has heard of this id
  }
  id.silence = transit_.send(addressed);
  id.sent_at = ids_.fabric().now();
}

// False if the request is held back for now.
bool RemoteHosts::find_listener(Id& id) {
  const Fabric& fabric = ids_.fabric();
  if (id.route.remote.beyond_wire) {
    id.peer.process = port_owner(fabric);
    watch(id.peer.process);
    return true;
  }
  if (id.sent_at == Time{} && !id.awaits_listener) id.give_up_at = fabric.now() + kListenGrace;
  const bool has_waited = std::exchange(id.awaits_listener, expects_listener(id));
  if (id.awaits_listener) {
    ids_.set_deadline(id, fabric.now() + kListenLook);
    return false;
  }
  // Whoever listens now: the server may have been started again since the last try.
  const ProcessId server = ports_.listener_for(host_of(id), id.destination);
  if (server || !fabric.is_alive(id.peer.process)) {
    id.peer = {.process = server, .identity = {.port = id.route.remote.port}};
    if (server) id.peer.identity = identity_of(fabric, server, id.route.remote.port);
  }
  if (server && has_waited) {
    note_rescue(ids_.fabric(), ids_.self(), id.self.identity.qp, Allowance::late_listener,
                concat("a request came to ", describe(id.destination), " before rdma_listen"));
  }
  watch(server);
  return true;
}

// A server may give out its port just before it listens, or do so over an earlier connection to
// that same port. Over a network it wins that race; here the client that it woke often takes its
// processor. The other schedules leave the race open.
bool RemoteHosts::expects_listener(const Id& id) const {
  const FabricConfig& config = ids_.fabric().config();
  return config.allows(Allowance::late_listener) && config.schedule == Schedule::eager &&
         !config.virtual_clock && ids_.fabric().now() < id.give_up_at &&
         !ports_.listener_for(host_of(id), id.destination) &&
         (ports_.is_bound(host_of(id), id.destination) || is_connected_to(id.destination));
}

bool RemoteHosts::is_connected_to(const Endpoint& place) const {
  bool found = false;
  ids_.for_each([&](const Id& id) {
    found = found || (id.state == State::established && id.destination.port == place.port &&
                      id.destination.address == place.address);
  });
  return found;
}

bool RemoteHosts::puts_off_timeout(Id& id) {
  if (!id.unanswered || id.silence != DropReason::none) return false;
  const Fabric& fabric = ids_.fabric();
  // Its kernel would have run on, and asked for patience.
  const bool is_stopped = !id.awaits_listener && id.state != State::disconnect_sent &&
                          transit_.has_left_unread(id.peer.process, id.sent_at);
  // Its kernel would have refused the request as it died, so that news comes before a retry.
  const bool has_died = !id.awaits_listener && id.state == State::request_sent && id.peer.process &&
                        !fabric.is_alive(id.peer.process);
  if (!id.awaits_listener && !is_stopped && !has_died) return false;
  ids_.set_deadline(id, fabric.now() + fabric.scaled(kResponseTimeout));
  if (has_died) id.silence = DropReason::peer_dead;
  if (id.awaits_listener) send(id, *id.unanswered);
  return true;
}

void RemoteHosts::watch(ProcessId peer) {
  if (peer) watched_.insert(peer.value());
}

std::vector<ProcessId> RemoteHosts::take_dead() {
  std::vector<ProcessId> dead;
  std::erase_if(watched_, [&](uint32_t value) {
    if (ids_.fabric().is_alive(ProcessId(value))) return false;
    dead.emplace_back(value);
    return true;
  });
  return dead;
}

// Messages of the peer's own may still be on their way, so the news queues behind them.
void RemoteHosts::mourn(ProcessId peer) {
  ids_.for_each([&](const Id& id) {
    if (!id.has_connection() || id.state >= State::disconnect_received) return;
    if (id.peer.process != peer) return;
    transit_.send({.kind = Kind::gone,
                   .stands_for = id.state == State::established       ? Kind::dreq
                                 : id.state == State::disconnect_sent ? Kind::drep
                                 : id.is_datagram()                   ? Kind::sidr_rep
                                                                      : Kind::rej,
                   .cause = Cause::process_ended,
                   .from = id.peer,
                   .to = id.self});
  });
}

}  // namespace sv::sim::cm
