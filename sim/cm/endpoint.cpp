#include "sim/cm/endpoint.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <pthread.h>

#include <span>

#include "sim/fabric/addresses.h"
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
  int cancellation = 0;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
  ifaddrs* interfaces = nullptr;
  bool found = false;
  if (getifaddrs(&interfaces) == 0) {
    for (const ifaddrs* next = interfaces; next != nullptr && !found; next = next->ifa_next) {
      found = holds(*next, endpoint);
    }
    freeifaddrs(interfaces);
  }
  pthread_setcancelstate(cancellation, nullptr);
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
    const int rank = (suits(*entry) ? 3 : 1) + (is_roce_v2(fabric, port, index) ? 1 : 0);
    if (rank > best_rank) best.gid_index = index;
    best_rank = std::max(best_rank, rank);
  }
  return best;
}

std::optional<Attachment> owner_of(const Fabric& fabric, const Endpoint& endpoint) {
  const ibv_gid gid = endpoint.as_gid();
  if (const auto port = port_with_gid(fabric, gid)) {
    return best_entry(fabric, *port, [&](const ibv_gid& entry) {
      return std::memcmp(entry.raw, gid.raw, sizeof gid.raw) == 0;
    });
  }
  for (uint32_t index = 0; index < fabric.config().device_count; ++index) {
    const DeviceConfig& device = fabric.device(index);
    const auto own = std::span(device.addresses).first(device.address_count);
    if (std::ranges::count(own, endpoint.address) != 0) {
      return Attachment{{static_cast<uint8_t>(index)}};
    }
  }
  return std::nullopt;
}

}  // namespace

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
  return family == Family::ipv6 && address[0] == 0xfe && (address[1] & 0xc0) == 0x80;
}

std::string describe(const Endpoint& endpoint) {
  if (endpoint.family != Family::ipv4) {
    return concat("[", sim::describe(endpoint.as_gid()), "]:", endpoint.port);
  }
  const auto octets = std::span(endpoint.address).subspan(kIpv4Offset);
  return concat(octets[0], ".", octets[1], ".", octets[2], ".", octets[3], ":", endpoint.port);
}

Attachment attachment_for(const Fabric& fabric, PortId port, const ibv_gid& peer) {
  return best_entry(fabric, port,
                    [&](const ibv_gid& entry) { return is_ipv4(entry) == is_ipv4(peer); });
}

std::optional<Attachment> first_attachment(const Fabric& fabric, const Endpoint& endpoint) {
  for (uint32_t device = 0; device < fabric.config().device_count; ++device) {
    const PortId port{static_cast<uint8_t>(device)};
    if (!fabric.is_fatal(device)) return attachment_for(fabric, port, endpoint.as_gid());
  }
  return std::nullopt;
}

std::optional<Attachment> locate(const Fabric& fabric, const Endpoint& endpoint) {
  if (const auto owner = owner_of(fabric, endpoint)) {
    return fabric.is_fatal(owner->port.device) ? std::nullopt : owner;
  }
  return is_of_this_machine(endpoint) ? first_attachment(fabric, endpoint) : std::nullopt;
}

ibv_gid gid_of(const Fabric& fabric, Attachment attachment) {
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
