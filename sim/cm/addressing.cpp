#include "sim/cm/addressing.h"

#include <linux/capability.h>

#include "sim/cm/faults.h"
#include "sim/fabric/addresses.h"
#include "sim/fabric/routes.h"
#include "sim/fabric/wire.h"
#include "sim/faults/actions.h"
#include "sim/log/reasons.h"
#include "sim/os/error.h"
#include "sim/os/system.h"
#include "sim/wire/socket.h"

namespace sv::sim::cm {
namespace {

constexpr uint16_t kFirstUnprivilegedPort = 1024;
constexpr Duration kAskAgain = std::chrono::milliseconds(250);

// A service ID names its own port space, which only RDMA_PS_IB leaves open.
PortSpace space_for(const Id& id, const Endpoint& endpoint) {
  if (endpoint.family != Family::ib) return id.space;
  const PortSpace space = endpoint.space == PortSpace::none ? id.space : endpoint.space;
  const bool is_known =
      space == PortSpace::tcp || space == PortSpace::udp || space == PortSpace::ib;
  if (!is_known || (id.space != PortSpace::ib && id.space != space)) {
    refuse(EPROTONOSUPPORT, "the service ID is not in the id's port space");
  }
  return space;
}

void check_scope(const Endpoint& endpoint) {
  if (endpoint.is_link_local() && endpoint.scope == 0) {
    refuse(EINVAL, "the link-local address ", describe(endpoint), " needs a sin6_scope_id");
  }
}

}  // namespace

void Addressing::set_reusable(Id& id, bool reusable) {
  if (!reusable || id.state == State::listening) require(id, {State::idle});
  id.claim.reusable = reusable;
  if (id.binding) ports_.amend(id.binding, id.claim);
}

void Addressing::set_one_family(Id& id, bool one_family) {
  require(id, {State::idle, State::bound});
  id.family_was_set = true;
  id.claim.one_family = one_family;
  if (id.binding) ports_.amend(id.binding, id.claim);
}

void Addressing::bind(Id& id, const Endpoint& endpoint) {
  require(id, {State::idle});
  check_scope(endpoint);
  std::optional<Attachment> attachment;
  const Fabric& fabric = ids_.fabric();
  if (!endpoint.is_wildcard() && !is_hosts_loopback(fabric, endpoint)) {
    attachment = locate(fabric, endpoint);
    if (!attachment || !fabric.own_host().has(attachment->port.device)) {
      refuse(
          EADDRNOTAVAIL, describe(endpoint),
          fabric.is_cluster()
              ? concat(" is not the address of a working device of ", fabric.own_host().name.view())
              : " is neither this machine's address nor that of a working device");
    }
  }
  if (endpoint.port != 0 && endpoint.port < kFirstUnprivilegedPort &&
      !os::has_capability(CAP_NET_BIND_SERVICE)) {
    refuse(EACCES, "port ", endpoint.port, " needs CAP_NET_BIND_SERVICE");
  }

  Claim claim = id.claim;
  claim.endpoint = endpoint;
  claim.endpoint.space = space_for(id, endpoint);
  if (!id.family_was_set) claim.one_family = endpoint.family == Family::ipv4;
  id.binding = ports_.bind(claim);
  claim.endpoint.port = id.binding.port;
  id.claim = claim;
  id.destination = Endpoint::wildcard(endpoint.family);
  id.has_device = attachment.has_value();
  id.route.local = attachment.value_or(Attachment{});
  id.state = State::bound;
}

void Addressing::resolve_address(Id& id, const Endpoint& source, const Endpoint& destination,
                                 Duration timeout) {
  require(id, {State::idle, State::bound});
  const PortSpace space = space_for(id, destination);
  if (id.state == State::idle) {
    bind(id, source.family == Family::none ? Endpoint::wildcard(destination.family) : source);
  }
  if (id.claim.endpoint.family != destination.family) {
    refuse(EINVAL, "the source ", describe(id.claim.endpoint), " and the destination ",
           describe(destination), " are of different families");
  }
  id.destination = destination;
  id.destination.space = space;
  if (destination.is_wildcard()) {
    id.destination.address =
        (id.has_device ? id.claim.endpoint : Endpoint::loopback(destination.family)).address;
  }
  begin(id, State::resolving_address, timeout);
}

void Addressing::resolve_route(Id& id, Duration timeout) {
  if (timeout == Duration{}) refuse(EINVAL, "the timeout is 0");
  require(id, {State::address_resolved});
  ids_.note_if_hasty(id, "rdma_resolve_route", EventType::addr_resolved);
  begin(id, State::resolving_route, timeout);
}

void Addressing::set_route(Id& id, const Route& path) {
  require(id, {State::address_resolved});
  Route route = path;
  route.local = id.route.local;
  route.remote = id.route.remote;
  id.state = State::resolving_route;
  id.resolved_in_call = false;  // Linux, too, takes a path at once
  succeed(id, id.claim.endpoint, route);
}

void Addressing::begin(Id& id, State step, Duration timeout) {
  const Fabric& fabric = ids_.fabric();
  id.state = step;
  id.give_up_at = fabric.now() + fabric.scaled(timeout);
  if (!fabric.config().allows(Allowance::instant_resolution)) {
    return ids_.set_deadline(id, fabric.now() + kResolvingTime);
  }
  attempt(id);
  id.resolved_in_call = id.state != step;
}

void Addressing::attempt(Id& id) {
  const Fabric& fabric = ids_.fabric();
  const bool of_address = id.state == State::resolving_address;
  const EventType error = of_address ? EventType::addr_error : EventType::route_error;
  Endpoint source = id.claim.endpoint;
  Route route = id.route;
  if (!find_ends(id, source, route)) return;

  End party{.identity = identity_of(fabric, ids_.self(), route.local.port)};
  party.identity.peer = route.remote.port;
  const Firing rule = std::exchange(id.delayed, false)
                          ? nullptr
                          : ask_rules(process_, of_address ? CmMessage::addr : CmMessage::route,
                                      Direction::out, party);
  if (rule && rule->action == Action::fail) {
    const Failure failure = failure_of(*rule, error);
    return fail(id, failure.event, failure.status, injected_by(*rule).text, true);
  }
  if (rule && rule->action == Action::delay) {
    id.delayed = true;
    return ids_.set_deadline(id, fabric.now() + rule->duration.value_or(Duration{}));
  }
  const bool dropped = rule && rule->action == Action::drop;
  const DropReason silence = dropped ? DropReason::injected : obstacle_on(route);
  if (silence == DropReason::none) return succeed(id, source, route);
  if (fabric.now() < id.give_up_at) {
    return ids_.set_deadline(id, std::min(id.give_up_at, fabric.now() + fabric.scaled(kAskAgain)));
  }
  fail(id, error, -ETIMEDOUT, concat("no answer came because ", describe(silence)), true);
}

// False if there are none, in which case the step has failed.
bool Addressing::find_ends(Id& id, Endpoint& source, Route& route) {
  const Fabric& fabric = ids_.fabric();
  if (id.state == State::resolving_route) {
    route.traffic_class = id.type_of_service;
    if (id.ack_timeout.value_or(0) != 0) route.packet_lifetime = *id.ack_timeout - 1;
    return true;
  }
  const bool to_group = is_multicast(id.destination.as_gid());
  const auto remote =
      to_group ? first_attachment(fabric, id.destination) : locate(fabric, id.destination);
  if (!remote && is_beyond_wire(fabric, id.destination.as_gid()))
    return cross_wire(id, source, route);
  const bool is_routed =
      fabric.is_cluster() && !to_group && !is_hosts_loopback(fabric, id.destination);
  if (is_routed && !leave_host(id, source, route, remote)) return false;
  if (!remote) {
    fail(id, EventType::addr_error, -EHOSTUNREACH,
         fabric.is_cluster()
             ? "no working device of the cluster has that address"
             : "only this machine's addresses and those of working devices can be reached",
         false);
    return false;
  }
  if (!id.has_device && !is_routed) {
    route.local = *remote;
    source.address = (to_group ? Endpoint::loopback(source.family) : id.destination).address;
    source.scope = id.destination.scope;
  }
  route.remote = to_group ? route.local : *remote;
  // An address of AF_IB is any GID, so the two need not yet be of one IP family.
  if (const ibv_gid far_gid = gid_of(fabric, route.remote);
      is_ipv4(gid_of(fabric, route.local)) != is_ipv4(far_gid)) {
    route.local = attachment_for(fabric, route.local.port, far_gid);
  }
  if (is_routed && fabric.device(route.local.port.device).is_roce()) {
    // Both ends take v2 if both have it.
    for (auto [end, other] :
         {std::pair(&route.local, &route.remote), {&route.remote, &route.local}}) {
      *end = attachment_of(fabric, end->port, as_ip(gid_of(fabric, *end)),
                           gid_type(fabric, other->port, other->gid_index));
    }
  }
  const DeviceConfig& near = fabric.device(route.local.port.device);
  const DeviceConfig& far = fabric.device(route.remote.port.device);
  route.mtu = std::min(near.mtu, far.mtu);
  if (near.can_reach(far)) {
    const std::string_view obstacle =
        is_routed ? route_of(fabric, route.local.port.device, path_of(fabric, route)).obstacle : "";
    if (obstacle.empty()) return true;
    fail(id, EventType::addr_error, -ENETUNREACH,
         concat(describe(fabric, route.local.port), " cannot reach ",
                describe(fabric, route.remote.port), ": ", obstacle),
         false);
    return false;
  }
  fail(id, EventType::addr_error, -ENETUNREACH,
       concat(near.name.view(), " and ", far.name.view(), " have different ",
              near.link_layer == far.link_layer ? "transports" : "link layers"),
       false);
  return false;
}

// Whether anybody has the address shows only later, as a socket does not tell what ARP found.
bool Addressing::cross_wire(Id& id, Endpoint& source, Route& route) {
  const Fabric& fabric = ids_.fabric();
  const WireConfig& wire = fabric.config().wire;
  try {
    if (source.family == Family::ib) refuse(EAFNOSUPPORT, "AF_IB does not cross the wire");
    if (!wire.admits(id.destination.address)) refuse(EHOSTUNREACH, "it is outside --wire-peers");
    if (source.is_wildcard()) source.address = wire::source_for(wire, id.destination.address);
    if (!has_gid(fabric, kWirePort, source.as_gid())) {
      refuse(ENODEV, "the source ", sim::describe(source.address), " is not a GID of ",
             wire.interface.view());
    }
  } catch (const Error& error) {
    fail(id, EventType::addr_error, -error.number(), error.what(), false);
    return false;
  }
  if (source.is_link_local()) source.scope = wire.index;
  route.local = attachment_of(fabric, kWirePort, source.address);
  route.remote = {.port = kWirePort, .beyond_wire = id.destination.address};
  route.mtu = fabric.device(kWirePort.device).mtu;
  return true;
}

// Chooses the source by the host's routes, unless the id is bound. False if the step has failed.
bool Addressing::leave_host(Id& id, Endpoint& source, Route& route,
                            const std::optional<Attachment>& remote) {
  const Fabric& fabric = ids_.fabric();
  if (id.has_device) return true;
  const std::optional<Source> chosen = route_to(fabric, id.destination);
  if (!chosen) {
    fail(id, EventType::addr_error, -ENETUNREACH,
         concat(fabric.own_host().name.view(), " has no route to it",
                remote ? concat(", which is ", describe(fabric, remote->port)) : ""),
         false);
    return false;
  }
  route.local = chosen->attachment;
  source.address = chosen->address;
  source.scope = id.destination.scope;
  return true;
}

// It is hosts that answer, not programs, so a cut between processes does not show until later.
DropReason Addressing::obstacle_on(const Route& route) const {
  const Fabric& fabric = ids_.fabric();
  if (route.local.port != route.remote.port) {
    return obstacle_between(fabric, {route.local.port}, {route.remote.port});
  }
  return fabric.is_active(route.local.port) ? DropReason::none : DropReason::port_down;
}

void Addressing::succeed(Id& id, const Endpoint& source, const Route& route) {
  id.route = route;
  id.has_device = true;
  id.has_route = id.state == State::resolving_route;
  id.state = id.has_route ? State::route_resolved : State::address_resolved;
  id.claim.endpoint = source;
  ports_.amend(id.binding, id.claim);
  ids_.report(id, {.type = id.has_route ? EventType::route_resolved : EventType::addr_resolved});
}

void Addressing::fail(Id& id, EventType event, int32_t status, std::string_view reason,
                      bool injected) {
  id.state = id.state == State::resolving_address ? State::bound : State::address_resolved;
  ids_.report_failure(id, {.type = event, .status = status},
                      concat("for ", describe(id.destination), ", ", reason), injected);
}

}  // namespace sv::sim::cm
