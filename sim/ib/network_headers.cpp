#include "sim/ib/network_headers.h"

#include <libdeflate.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/udp.h>

namespace sv::sim::ib {
namespace {

constexpr uint8_t kIbTransport = 0x1b;

uint16_t checksum(const iphdr& header) {
  uint32_t sum = 0;
  for (const uint16_t word : std::bit_cast<std::array<uint16_t, sizeof header / 2>>(header))
    sum += word;
  while (sum >> 16 != 0) sum = (sum & 0xffff) + (sum >> 16);
  return static_cast<uint16_t>(~sum);
}

uint16_t length_field(size_t bytes) { return htons(static_cast<uint16_t>(bytes)); }

// Its checksum is left out.
iphdr ipv4_header(const Flow& flow, size_t datagram) {
  iphdr ip{};
  ip.version = 4;
  ip.ihl = sizeof ip / 4;
  ip.tos = flow.traffic_class;
  ip.tot_len = length_field(sizeof ip + sizeof(udphdr) + datagram);
  ip.id = htons(flow.id);
  ip.frag_off = flow.may_fragment ? 0 : htons(IP_DF);
  ip.ttl = flow.hop_limit;
  ip.protocol = IPPROTO_UDP;
  std::memcpy(&ip.saddr, &flow.source[kIpv4Offset], sizeof ip.saddr);
  std::memcpy(&ip.daddr, &flow.destination[kIpv4Offset], sizeof ip.daddr);
  return ip;
}

// A GRH has the form of an IPv6 header.
ibv_grh ipv6_header(const Flow& flow, size_t datagram, uint32_t flow_label = 0) {
  return {htonl(6U << 28 | uint32_t{flow.traffic_class} << 20 | (flow_label & 0xfffff)),
          length_field(sizeof(udphdr) + datagram),
          IPPROTO_UDP,
          flow.hop_limit,
          as_gid(flow.source),
          as_gid(flow.destination)};
}

std::array<uint16_t, 4> udp_header(const Flow& flow, size_t datagram, uint16_t check) {
  return {htons(flow.source_port), htons(kRocePort), length_field(sizeof(udphdr) + datagram),
          check};
}

// It covers all from the IP header on, with ones for a missing LRH and for what routers change
// (Linux's rxe_icrc.c). `covered` is the datagram without it.
uint32_t icrc_of(Flow flow, std::span<const std::byte> covered) {
  constexpr size_t kBeforeCongestionBits = 4;
  const size_t datagram = covered.size() + kIcrcBytes;
  std::array<std::byte, 64> start;
  size_t size = 0;
  const auto put = [&](const auto& value) {
    std::memcpy(&start[size], &value, sizeof value);
    size += sizeof value;
  };
  flow.traffic_class = flow.hop_limit = UINT8_MAX;
  put(UINT64_MAX);
  if (sim::is_ipv4(flow.destination)) {
    iphdr ip = ipv4_header(flow, datagram);
    ip.check = UINT16_MAX;
    put(ip);
  } else {
    put(ipv6_header(flow, datagram, UINT32_MAX));
  }
  put(udp_header(flow, datagram, UINT16_MAX));
  std::array<std::byte, 8> bth;
  std::memcpy(bth.data(), covered.data(), bth.size());
  bth[kBeforeCongestionBits] = std::byte{0xff};
  put(bth);
  return libdeflate_crc32(libdeflate_crc32(0, start.data(), size), &covered[bth.size()],
                          covered.size() - bth.size());
}

// Polynomials modulo the CRC's, with the constant term in the top bit.
constexpr uint32_t kPolynomial = 0xedb88320;
constexpr uint32_t kOne = 1U << 31;

uint32_t product(uint32_t left, uint32_t right) {
  uint32_t result = 0;
  for (; left != 0; left <<= 1, right = right >> 1 ^ (right % 2 * kPolynomial)) {
    if ((left & kOne) != 0) result ^= right;
  }
  return result;
}

// A CRC is linear: gives the change to four bytes, that far from the end, which changes it so.
uint32_t cause_of(uint32_t change, size_t distance) {
  constexpr uint32_t kInverseOfX = (kPolynomial ^ kOne) << 1 | 1;
  uint32_t factor = kInverseOfX;
  for (size_t bits = 8 * distance; bits != 0; bits /= 2, factor = product(factor, factor)) {
    if (bits % 2 != 0) change = product(change, factor);
  }
  return change;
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
  const Flow flow{as_ip(source), as_ip(path.gid), 0, path.traffic_class, path.hop_limit};
  const size_t datagram = encoded_size(packet) + kIcrcBytes;
  ibv_grh grh{};
  if (is_roce && is_ipv4(path.gid)) {
    iphdr ip = ipv4_header(flow, datagram);
    ip.check = checksum(ip);
    std::memcpy(reinterpret_cast<std::byte*>(&grh) + sizeof grh - sizeof ip, &ip, sizeof ip);
    return grh;
  }
  grh = ipv6_header(flow, datagram, path.flow_label);
  if (is_roce) return grh;
  grh.paylen = length_field(datagram);
  grh.next_hdr = kIbTransport;
  return grh;
}

void seal(const Flow& flow, std::span<std::byte> datagram) {
  const auto covered = datagram.first(datagram.size() - kIcrcBytes);
  const uint32_t icrc = htole32(icrc_of(flow, covered));
  std::memcpy(&datagram[covered.size()], &icrc, sizeof icrc);
}

bool check_icrc(Flow& flow, std::span<const std::byte> datagram) {
  if (datagram.size() < kBthBytes + kIcrcBytes) return false;
  const auto covered = datagram.first(datagram.size() - kIcrcBytes);
  uint32_t icrc = 0;
  std::memcpy(&icrc, &datagram[covered.size()], sizeof icrc);
  const uint32_t change = le32toh(icrc) ^ icrc_of(flow, covered);
  if (change == 0 || !sim::is_ipv4(flow.destination)) return change == 0;

  // The id, and after it the flags.
  const uint32_t cause = __builtin_bswap32(
      cause_of(change, sizeof(iphdr) - offsetof(iphdr, id) + sizeof(udphdr) + covered.size()));
  if ((cause & UINT16_MAX & ~IP_DF) != 0) return false;
  flow.id ^= cause >> 16;
  flow.may_fragment ^= (cause & IP_DF) != 0;
  return true;
}

void encapsulate(const Flow& flow, std::span<const std::byte> datagram, Bytes& bytes) {
  if (sim::is_ipv4(flow.destination)) {
    iphdr ip = ipv4_header(flow, datagram.size());
    ip.check = checksum(ip);
    append(bytes, ip);
  } else {
    append(bytes, ipv6_header(flow, datagram.size()));
  }
  append(bytes, udp_header(flow, datagram.size(), 0));
  bytes.insert(bytes.end(), datagram.begin(), datagram.end());
}

}  // namespace sv::sim::ib
