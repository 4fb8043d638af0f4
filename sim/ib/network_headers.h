// What comes before the BTH: InfiniBand's GRH, and RoCEv2's IP and UDP headers (IBA annex A17).
#pragma once

#include "sim/ib/codec.h"

namespace sv::sim::ib {

bool is_ipv4(const ibv_gid& gid);

// The 40 bytes that lead a received datagram: a GRH, an IPv6 header, or for RoCEv2 over IPv4 an
// IP header in the last 20.
ibv_grh make_grh(const Packet& packet, const ibv_gid& source, const hw::Path& path, bool is_roce);

// Addresses are in host order.
struct Ipv4Flow {
  uint32_t source = 0;
  uint32_t destination = 0;
  uint16_t source_port = 0;
  uint8_t traffic_class = 0;
  uint8_t hop_limit = 64;
};

// A RoCEv2 packet from its IP header to its ICRC. The first appends it; the second gives none if
// it is malformed or damaged, and is otherwise as decode().
void encode_roce(const Packet& packet, const Ipv4Flow& flow, Bytes& bytes);
std::optional<Packet> decode_roce(std::span<const std::byte> bytes, iovec& payload);

}  // namespace sv::sim::ib
