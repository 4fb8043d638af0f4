// The addresses that programs give to the connection manager, and the ports that they lead to.
#pragma once

#include <optional>
#include <string>

#include "hardware/formats.h"
#include "sim/fabric/fabric.h"

namespace sv::sim::cm {

enum class Family : uint8_t { none, ipv4, ipv6, ib };

// The values are those of RDMA_PS_*, which are also bits 16 to 31 of a service ID.
enum class PortSpace : uint16_t { none = 0, ipoib = 0x2, tcp = 0x106, udp = 0x111, ib = 0x13f };

struct Endpoint {
  Family family = Family::none;
  PortSpace space = PortSpace::none;  // only a service ID names one
  uint16_t port = 0;
  uint32_t scope = 0;   // the interface of a link-local IPv6 address
  IpAddress address{};  // a GID in Family::ib

  static Endpoint wildcard(Family family);
  static Endpoint loopback(Family family);

  ibv_gid as_gid() const;
  bool is_wildcard() const { return address == wildcard(family).address; }
  bool is_loopback() const;
  bool is_link_local() const;
};

std::string describe(const Endpoint& endpoint);

// A port, and the entry of its GID table that stands for an address.
struct Attachment {
  PortId port;
  uint8_t gid_index = 0;
  std::optional<IpAddress> beyond_wire;  // another machine's address, reached through that port
};

// A device's own address leads to that device. One of this machine, or in a cluster a loopback
// address, leads to the host's first device that has not failed. Any other leads nowhere.
std::optional<Attachment> locate(const Fabric& fabric, const Endpoint& endpoint);

// As locate(), for every address of this machine.
std::optional<Attachment> first_attachment(const Fabric& fabric, const Endpoint& endpoint);

// In a cluster it stands for no device until it is resolved, as in Linux (cma_any_addr).
bool is_hosts_loopback(const Fabric& fabric, const Endpoint& endpoint);

// Where the routing table of this process's host sends an address, and from which of its own.
struct Source {
  Attachment attachment;
  IpAddress address;
};
std::optional<Source> route_to(const Fabric& fabric, const Endpoint& destination);

// The port's entry for an address, of that type if there is one.
Attachment attachment_of(const Fabric& fabric, PortId port, const IpAddress& address,
                         GidType type = GidType::none);

// The port's own GID of the same IP family as `peer`, as RoCE needs at both ends of a path.
Attachment attachment_for(const Fabric& fabric, PortId port, const ibv_gid& peer);

ibv_gid gid_of(const Fabric& fabric, Attachment attachment);

struct Route {
  // 4.096 us * 2^16; the ACK timeout and the time-wait are twice as long.
  static constexpr uint8_t kPacketLifetime = 16;

  Attachment local;
  Attachment remote;
  uint8_t mtu = IBV_MTU_256;
  uint8_t traffic_class = 0;
  uint8_t service_level = 0;
  uint8_t packet_lifetime = kPacketLifetime;

  uint8_t ack_timeout() const { return std::min(packet_lifetime + 1, 31); }
};

hw::Path path_of(const Fabric& fabric, const Route& route);

}  // namespace sv::sim::cm
