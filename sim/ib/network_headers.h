// What comes before the BTH: InfiniBand's GRH, and RoCEv2's IP and UDP headers (IBA annex A17).
#pragma once

#include <bit>

#include "sim/ib/codec.h"

namespace sv::sim::ib {

inline constexpr uint16_t kRocePort = 4791;

bool is_ipv4(const ibv_gid& gid);
inline IpAddress as_ip(const ibv_gid& gid) { return std::bit_cast<IpAddress>(gid.raw); }
inline ibv_gid as_gid(const IpAddress& ip) { return std::bit_cast<ibv_gid>(ip); }

// The 40 bytes that lead a received datagram: a GRH, an IPv6 header, or for RoCEv2 over IPv4 an
// IP header in the last 20.
ibv_grh make_grh(const Packet& packet, const ibv_gid& source, const hw::Path& path, bool is_roce);

// What the IP and UDP headers of a packet hold.
struct Flow {
  IpAddress source{};
  IpAddress destination{};
  uint16_t source_port = kRocePort;
  uint8_t traffic_class = 0;
  uint8_t hop_limit = 64;
  uint16_t id = 0;  // these two are of IPv4
  bool may_fragment = false;

  Flow reversed() const { return {destination, source, kRocePort, traffic_class}; }
  bool operator==(const Flow&) const = default;
};

// A datagram is what UDP carries: a packet from its BTH to its ICRC.

// Writes the ICRC into the last four bytes.
void seal(const Flow& flow, std::span<std::byte> datagram);
// A socket does not show the id and the flags of an IPv4 packet, which the ICRC covers. If those of
// `flow` do not fit and others do, it gets them; so only 15 of the 32 bits check such a packet.
bool check_icrc(Flow& flow, std::span<const std::byte> datagram);

// Appends the IP packet that carries it.
void encapsulate(const Flow& flow, std::span<const std::byte> datagram, Bytes& bytes);

}  // namespace sv::sim::ib
