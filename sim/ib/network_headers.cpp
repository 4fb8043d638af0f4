#include "sim/ib/network_headers.h"

#include <netinet/ip.h>
#include <netinet/udp.h>

#include <boost/crc.hpp>

namespace sv::sim::ib {
namespace {

constexpr uint8_t kIbTransport = 0x1b;
constexpr uint16_t kRocePort = 4791;

struct Ipv4AndUdp {
  iphdr ip;
  udphdr udp;
};

uint16_t checksum(const iphdr& header) {
  std::array<uint16_t, sizeof header / 2> words{};
  std::memcpy(words.data(), &header, sizeof header);
  uint32_t sum = 0;
  for (const uint16_t word : words) sum += word;
  while (sum >> 16 != 0) sum = (sum & 0xffff) + (sum >> 16);
  return static_cast<uint16_t>(~sum);
}

Ipv4AndUdp headers_of(const Packet& packet, const Ipv4Flow& flow) {
  const size_t udp_bytes = sizeof(udphdr) + encoded_size(packet) + kIcrcBytes;
  Ipv4AndUdp headers{};
  iphdr& ip = headers.ip;
  ip.version = 4;
  ip.ihl = sizeof ip / 4;
  ip.tos = flow.traffic_class;
  ip.tot_len = htons(static_cast<uint16_t>(sizeof ip + udp_bytes));
  ip.frag_off = htons(IP_DF);
  ip.ttl = flow.hop_limit;
  ip.protocol = IPPROTO_UDP;
  ip.saddr = htonl(flow.source);
  ip.daddr = htonl(flow.destination);
  ip.check = checksum(ip);
  headers.udp.source = htons(flow.source_port);
  headers.udp.dest = htons(kRocePort);
  headers.udp.len = htons(static_cast<uint16_t>(udp_bytes));
  return headers;
}

// It covers all from the IP header on, with ones for a missing LRH and for what routers change
// (Linux's rxe_icrc.c).
uint32_t icrc_of(std::span<const std::byte> bytes) {
  constexpr size_t kLrhBytes = 8;
  constexpr size_t kBthFlags = sizeof(Ipv4AndUdp) + 4;
  std::array<std::byte, kLrhBytes + kBthFlags + 1> start{};
  start.fill(std::byte{0xff});
  std::memcpy(&start[kLrhBytes], bytes.data(), kBthFlags);
  for (const size_t variant : {1, 8, 10, 11, 26, 27}) start[kLrhBytes + variant] = std::byte{0xff};
  boost::crc_32_type crc;
  crc.process_bytes(start.data(), start.size());
  crc.process_block(&bytes[kBthFlags + 1], bytes.data() + bytes.size());
  return htole32(crc.checksum());
}

uint32_t ipv4_of(const ibv_gid& gid) {
  return static_cast<uint32_t>(be64toh(gid.global.interface_id));
}

void append(Bytes& bytes, const auto& value) {
  const auto added = std::as_bytes(std::span(&value, 1));
  bytes.insert(bytes.end(), added.begin(), added.end());
}

}  // namespace

bool is_ipv4(const ibv_gid& gid) {
  return gid.global.subnet_prefix == 0 && be64toh(gid.global.interface_id) >> 32 == 0xffff;
}

ibv_grh make_grh(const Packet& packet, const ibv_gid& source, const hw::Path& path, bool is_roce) {
  ibv_grh grh{};
  if (is_roce && is_ipv4(path.gid)) {
    const Ipv4Flow flow{ipv4_of(source), ipv4_of(path.gid), 0, path.traffic_class, path.hop_limit};
    const iphdr ip = headers_of(packet, flow).ip;
    std::memcpy(reinterpret_cast<std::byte*>(&grh) + sizeof grh - sizeof ip, &ip, sizeof ip);
    return grh;
  }
  grh.version_tclass_flow =
      htonl(6U << 28 | uint32_t{path.traffic_class} << 20 | (path.flow_label & 0xfffff));
  grh.paylen = htons(
      static_cast<uint16_t>((is_roce ? sizeof(udphdr) : 0) + encoded_size(packet) + kIcrcBytes));
  grh.next_hdr = is_roce ? uint8_t{IPPROTO_UDP} : kIbTransport;
  grh.hop_limit = path.hop_limit;
  grh.sgid = source;
  grh.dgid = path.gid;
  return grh;
}

void encode_roce(const Packet& packet, const Ipv4Flow& flow, Bytes& bytes) {
  const size_t start = bytes.size();
  append(bytes, headers_of(packet, flow));
  encode(packet, bytes);
  append(bytes, icrc_of(std::span(bytes).subspan(start)));
}

std::optional<Packet> decode_roce(std::span<const std::byte> bytes, iovec& payload) {
  constexpr size_t kShortest = sizeof(Ipv4AndUdp) + 12 + kIcrcBytes;
  if (bytes.size() < kShortest) return std::nullopt;
  const auto covered = bytes.first(bytes.size() - kIcrcBytes);
  Ipv4AndUdp headers{};
  uint32_t icrc = 0;
  std::memcpy(&headers, bytes.data(), sizeof headers);
  std::memcpy(&icrc, &bytes[covered.size()], sizeof icrc);
  if (headers.ip.version != 4 || headers.ip.ihl != sizeof(iphdr) / 4 ||
      headers.ip.protocol != IPPROTO_UDP || ntohs(headers.ip.tot_len) != bytes.size() ||
      ntohs(headers.udp.dest) != kRocePort || icrc != icrc_of(covered)) {
    return std::nullopt;
  }
  return decode(covered.subspan(sizeof headers), payload);
}

}  // namespace sv::sim::ib
