#include "sim/cm/endpoint.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <pthread.h>

#include <span>

#include "sim/fabric/addresses.h"
#include "sim/fabric/interfaces.h"
#include "sim/fabric/routes.h"
#include "sim/os/system.h"
#include "sim/os/text.h"

namespace sv::sim::cm {
namespace {

constexpr uint8_t kRoutedHopLimit = 64;

bool is_ethernet(const Fabric& fabric, PortId port) {
  return fabric.device(port.device).link_layer == LinkLayer::ethernet;
}

bool holds(const ifaddrs& interface, const Endpoint& endpoint) {
  if (interface.ifa_addr == nullptr) return false;
  if (interface.ifa_addr->sa_family == AF_INET) {
    const auto& own = reinterpret_cast<const sockaddr_in*>(interface.ifa_addr)->sin_addr;
    return is_ipv4(endpoint.as_gid()) &&
           std::memcmp(&own, &endpoint.address[kIpv4Offset], sizeof own) == 0;
  }
  if (interface.ifa_addr->sa_family != AF_INET6) return false;
  const auto& own = *reinterpret_cast<const sockaddr_in6*>(interface.ifa_addr);
  return std::memcmp(&own.sin6_addr, endpoint.address.data(), sizeof own.sin6_addr) == 0 &&
         (!endpoint.is_link_local() || own.sin6_scope_id == endpoint.scope);
}

bool is_of_this_machine(const Endpoint& endpoint) {
  if (endpoint.is_loopback()) return true;
  if (endpoint.family == Family::ib) return false;

  const os::ErrnoKeeper keeper;
  const os::Uncancellable uncancellable;
  ifaddrs* interfaces = nullptr;
  bool found = false;
  if (getifaddrs(&interfaces) == 0) {
    for (const ifaddrs* next = interfaces; next != nullptr && !found; next = next->ifa_next) {
      found = holds(*next, endpoint);
    }
    freeifaddrs(interfaces);
  }
  return found;
}

// Of the GIDs that suit, RoCE v2's are preferred, as in Linux. If none does, any other will do.
template <class Suits>
Attachment best_entry(const Fabric& fabric, PortId port, const Suits& suits) {
  Attachment best{port};
  int best_rank = 0;
  const auto length = static_cast<uint8_t>(gid_table_length(fabric.device(port.device)));
  for (uint8_t index = 0; index < length; ++index) {
    const auto entry = sim::gid_of(fabric, port, index);
    if (!entry) continue;
    const int rank = 1 + 2 * suits(*entry, index) + (is_roce_v2(fabric, port, index) ? 1 : 0);
    if (rank > best_rank) best.gid_index = index;
    best_rank = std::max(best_rank, rank);
  }
  return best;
}

std::optional<Attachment> owner_of(const Fabric& fabric, const Endpoint& endpoint) {
  auto port = port_with_gid(fabric, endpoint.as_gid());
  if (!port) port = port_with_address(fabric, endpoint.address);
  return port ? std::optional(attachment_of(fabric, *port, endpoint.address)) : std::nullopt;
}

}  // namespace

Attachment attachment_of(const Fabric& fabric, PortId port, const IpAddress& address,
                         GidType type) {
  return best_entry(fabric, port, [&](const ibv_gid& entry, uint8_t index) {
    return as_ip(entry) != address ? 0 : gid_type(fabric, port, index) == type ? 2 : 1;
  });
}

bool is_hosts_loopback(const Fabric& fabric, const Endpoint& endpoint) {
  return fabric.is_cluster() && endpoint.is_loopback() && !owner_of(fabric, endpoint);
}

// The host's own address comes first, then a subnet that it is on, and then the default route.
std::optional<Source> route_to(const Fabric& fabric, const Endpoint& destination) {
  const IpAddress& far = destination.address;
  const auto owner = owner_of(fabric, destination);
  std::optional<Source> best;
  int best_rank = 0;
  fabric.for_each_port([&](PortId port) {
    if (!fabric.own_host().has(port.device) || fabric.is_fatal(port.device)) return;
    std::vector<InterfaceAddress> own = addresses_of(fabric, port);
    const bool is_by_rail = is_link_local(far) || destination.family == Family::ib;
    if (is_by_rail) {
      const bool has_scope = fabric.has_namespaces() && destination.scope != 0;
      const bool is_it = has_scope ? fabric.port(port).netdev_index == destination.scope
                                   : owner && share_rail(fabric, port, owner->port);
      own = {{as_ip(gid_of(fabric, attachment_for(fabric, port, destination.as_gid())))}};
      if (!is_it) return;
    }
    for (const InterfaceAddress& address : own) {
      const bool is_routed =
          fabric.config().rails_are_routed && is_ipv4(address.ip) == is_ipv4(far);
      const int rank = address.ip == far                            ? 3
                       : is_by_rail || address.is_neighbour_of(far) ? 2
                       : is_routed                                  ? 1
                                                                    : 0;
      if (rank > best_rank) best = {attachment_of(fabric, port, address.ip), address.ip};
      best_rank = std::max(best_rank, rank);
    }
  });
  return best;
}

Endpoint Endpoint::wildcard(Family family) {
  Endpoint endpoint{.family = family};
  if (family == Family::ipv4) endpoint.address[10] = endpoint.address[11] = 0xff;
  return endpoint;
}

Endpoint Endpoint::loopback(Family family) {
  Endpoint endpoint = wildcard(family);
  if (family == Family::ipv4) endpoint.address[kIpv4Offset] = IN_LOOPBACKNET;
  endpoint.address.back() = 1;
  return endpoint;
}

ibv_gid Endpoint::as_gid() const {
  ibv_gid gid{};
  std::ranges::copy(address, gid.raw);
  return gid;
}

bool Endpoint::is_loopback() const {
  if (is_ipv4(as_gid())) return address[kIpv4Offset] == IN_LOOPBACKNET;
  return address == loopback(Family::ipv6).address;
}

bool Endpoint::is_link_local() const {
  return family == Family::ipv6 && sim::is_link_local(address);
}

std::string describe(const Endpoint& endpoint) {
  return endpoint.family == Family::ipv4
             ? concat(sim::describe(endpoint.address), ":", endpoint.port)
             : concat("[", sim::describe(endpoint.as_gid()), "]:", endpoint.port);
}

Attachment attachment_for(const Fabric& fabric, PortId port, const ibv_gid& peer) {
  return best_entry(fabric, port, [&](const ibv_gid& entry, uint8_t) {
    return is_ipv4(entry) == is_ipv4(peer) ? 1 : 0;
  });
}

std::optional<Attachment> first_attachment(const Fabric& fabric, const Endpoint& endpoint) {
  for (uint32_t device = fabric.own_host().first_device; fabric.own_host().has(device); ++device) {
    const PortId port{static_cast<uint16_t>(device)};
    if (!fabric.is_fatal(device)) return attachment_for(fabric, port, endpoint.as_gid());
  }
  return std::nullopt;
}

std::optional<Attachment> locate(const Fabric& fabric, const Endpoint& endpoint) {
  if (const auto owner = owner_of(fabric, endpoint)) {
    return fabric.is_fatal(owner->port.device) ? std::nullopt : owner;
  }
  const bool is_own = fabric.is_cluster() ? endpoint.is_loopback() : is_of_this_machine(endpoint);
  return is_own ? first_attachment(fabric, endpoint) : std::nullopt;
}

ibv_gid gid_of(const Fabric& fabric, Attachment attachment) {
  if (attachment.beyond_wire) return as_gid(*attachment.beyond_wire);
  return sim::gid_of(fabric, attachment.port, attachment.gid_index).value_or(ibv_gid{});
}

hw::Path path_of(const Fabric& fabric, const Route& route) {
  hw::Path path{.lid = lid_of(fabric, route.remote.port),
                .port = route.local.port.number,
                .service_level = route.service_level};
  if (is_ethernet(fabric, route.local.port)) {
    path.global = true;
    path.gid = gid_of(fabric, route.remote);
    path.source_gid_index = route.local.gid_index;
    path.hop_limit = kRoutedHopLimit;
    path.traffic_class = route.traffic_class;
  }
  return path;
}

}  // namespace sv::sim::cm
