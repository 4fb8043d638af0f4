// Where a device stands in a cluster, and what its link is like.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "sim/config/fixed_text.h"
#include "sim/config/time.h"

namespace sv::sim {

inline constexpr uint32_t kMaxHosts = 128;
inline constexpr uint32_t kMaxHostDevices = 16;  // also of a fabric that has no hosts
inline constexpr uint32_t kMaxDevices = 512;
inline constexpr uint32_t kMaxPorts = 4;
inline constexpr uint32_t kMaxRails = 250;
inline constexpr uint32_t kMaxRailPorts = 250;

// An IPv6 address, or an IPv4 one in its mapped form (::ffff:a.b.c.d).
using IpAddress = std::array<uint8_t, 16>;
inline constexpr size_t kIpv4Offset = 12;

constexpr bool is_ipv4(const IpAddress& ip) {
  return ip == IpAddress{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, ip[12], ip[13], ip[14], ip[15]};
}
constexpr bool is_link_local(const IpAddress& ip) {
  return ip[0] == 0xfe && (ip[1] & 0xc0) == 0x80;
}

struct InterfaceAddress {
  IpAddress ip{};
  uint8_t prefix = 0;  // in bits of the address's own family; 0 stands for the usual

  uint8_t prefix_length() const { return prefix != 0 ? prefix : is_ipv4(ip) ? 24 : 64; }
  IpAddress subnet_of(IpAddress other) const {
    const size_t bits = prefix_length() + (is_ipv4(ip) ? 8 * kIpv4Offset : 0);
    for (size_t bit = bits; bit < 8 * other.size(); ++bit) other[bit / 8] &= ~(0x80 >> bit % 8);
    return other;
  }
  bool is_neighbour_of(const IpAddress& other) const { return subnet_of(ip) == subnet_of(other); }
  bool operator==(const InterfaceAddress&) const = default;
};

// The values are those of ibv_port_attr.
struct LaneSpeed {
  std::string_view name;
  uint8_t value;
  uint32_t megabits;
};
inline constexpr auto kLaneSpeeds = std::to_array<LaneSpeed>({
    {"SDR", 1, 2500},
    {"DDR", 2, 5000},
    {"QDR", 4, 10000},
    {"FDR10", 8, 10000},
    {"FDR", 16, 14000},
    {"EDR", 32, 25000},
    {"HDR", 64, 50000},
    {"NDR", 128, 100000},
});

struct LinkWidth {
  std::string_view name;
  uint8_t value;
  uint32_t lanes;
};
inline constexpr auto kLinkWidths = std::to_array<LinkWidth>(
    {{"1X", 1, 1}, {"2X", 16, 2}, {"4X", 2, 4}, {"8X", 4, 8}, {"12X", 8, 12}});

// The speed and the width are only what a port says of itself. The rest slow its traffic.
struct LinkConfig {
  uint8_t speed = 32;
  uint8_t width = 2;
  uint64_t rate = 0;  // bits a second, each way; 0: no limit
  Duration delay{};
  uint64_t queue_bytes = 0;  // that may wait to come in; 0: senders are held back, and none is lost

  bool operator==(const LinkConfig&) const = default;
};

struct Placement {
  uint32_t host = 0;
  uint32_t rail = 0;  // of its first port; the others are on the rails after it
  uint32_t numa_node = 0;
  FixedText<79> pci;  // the addresses of its bridges and its own, with slashes between

  bool operator==(const Placement&) const = default;
};

struct HostConfig {
  FixedText<63> name;  // empty until a container joins under one
  uint32_t first_device = 0;
  uint32_t device_count = 0;

  bool has(uint32_t device) const { return device - first_device < device_count; }
  bool operator==(const HostConfig&) const = default;
};

// What a host is to sockets.
enum class HostNetwork : uint8_t {
  automatic,   // namespaces if they can be made, and otherwise loopback
  namespaces,  // a network namespace, with an interface for each port
  loopback,    // nothing: its addresses lie in 127.0.0.0/8
  own,         // the container that joins under its name
};

}  // namespace sv::sim
