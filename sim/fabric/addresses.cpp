#include "sim/fabric/addresses.h"

#include <arpa/inet.h>

namespace sv::sim {
namespace {

std::string text_of(int family, const void* address) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  return inet_ntop(family, address, text.data(), text.size());
}

}  // namespace

uint64_t node_guid(const Fabric& fabric, uint32_t device) {
  const uint64_t serial = ((fabric.header().identity >> 32) << 8) + (device << 4);
  return uint64_t{kVendorId} << 40 | serial % (uint64_t{1} << 40);
}

uint16_t lid_of(const Fabric& fabric, PortId port) {
  if (fabric.device(port.device).link_layer == LinkLayer::ethernet) return 0;
  return static_cast<uint16_t>(fabric.first_lid() + index_of(port));
}

std::optional<PortId> port_with_lid(const Fabric& fabric, uint16_t lid) {
  const uint32_t index = lid - fabric.first_lid();
  const PortId port{static_cast<uint16_t>(index / kMaxPorts),
                    static_cast<uint8_t>(index % kMaxPorts + 1)};
  const bool exists = index / kMaxPorts < fabric.config().device_count() &&
                      port.number <= fabric.device(port.device).ports;
  return exists ? std::optional(port) : std::nullopt;
}

bool has_gid(const Fabric& fabric, PortId port, const ibv_gid& gid, GidType type) {
  return std::ranges::any_of(fabric.port(port).gids, [&](const GidEntry& entry) {
    const GidType own = entry.type;
    return own != GidType::none && (type == GidType::none || type == own) &&
           as_ip(entry.gid) == as_ip(gid);
  });
}

std::optional<PortId> port_with_gid(const Fabric& fabric, const ibv_gid& gid) {
  return fabric.find_port([&](PortId port) { return has_gid(fabric, port, gid); });
}

bool is_multicast(const ibv_gid& gid) {
  return gid.raw[0] == 0xff || (is_ipv4(gid) && gid.raw[kIpv4Offset] >> 4 == 0xe);
}

std::string describe(const ibv_gid& gid) { return text_of(AF_INET6, gid.raw); }

std::string describe(const IpAddress& ip) {
  return is_ipv4(ip) ? text_of(AF_INET, &ip[kIpv4Offset]) : text_of(AF_INET6, ip.data());
}

}  // namespace sv::sim
