#include "sim/transport/grh.h"

#include <netinet/ip.h>

#include "sim/fabric/addresses.h"

namespace sv::sim {
namespace {

constexpr uint8_t kIbTransport = 0x1b;
constexpr uint32_t kUdpBytes = 8;
constexpr uint32_t kBthDethIcrcBytes = 12 + 8 + 4;

uint16_t checksum(const iphdr& header) {
  std::array<uint16_t, sizeof header / 2> words{};
  std::memcpy(words.data(), &header, sizeof header);
  uint32_t sum = 0;
  for (const uint16_t word : words) sum += word;
  while (sum >> 16 != 0) sum = (sum & 0xffff) + (sum >> 16);
  return static_cast<uint16_t>(~sum);
}

}  // namespace

ibv_grh make_grh(const Fabric& fabric, const Request& request) {
  const hw::Path& path = request.path;
  const ibv_gid source =
      gid_of(fabric, request.source_port, path.source_gid_index).value_or(ibv_gid{});
  const bool is_roce = fabric.device(request.source_port.device).link_layer == LinkLayer::ethernet;
  const uint32_t payload = (request.length + 3) / 4 * 4 + kBthDethIcrcBytes +
                           (is_roce ? kUdpBytes : 0) +
                           (request.opcode == hw::Opcode::send_with_imm ? 4 : 0);
  ibv_grh grh{};
  if (is_roce && is_ipv4(path.gid)) {
    iphdr header{};
    header.version = 4;
    header.ihl = sizeof header / 4;
    header.tos = path.traffic_class;
    header.tot_len = htons(static_cast<uint16_t>(payload + sizeof header));
    header.frag_off = htons(IP_DF);
    header.ttl = path.hop_limit;
    header.protocol = IPPROTO_UDP;
    std::memcpy(&header.saddr, source.raw + 12, sizeof header.saddr);
    std::memcpy(&header.daddr, path.gid.raw + 12, sizeof header.daddr);
    header.check = checksum(header);
    std::memcpy(reinterpret_cast<std::byte*>(&grh) + sizeof grh - sizeof header, &header,
                sizeof header);
    return grh;
  }
  grh.version_tclass_flow =
      htonl(6U << 28 | uint32_t{path.traffic_class} << 20 | (path.flow_label & 0xfffff));
  grh.paylen = htons(static_cast<uint16_t>(payload));
  grh.next_hdr = is_roce ? uint8_t{IPPROTO_UDP} : kIbTransport;
  grh.hop_limit = path.hop_limit;
  grh.sgid = source;
  grh.dgid = path.gid;
  return grh;
}

uint8_t received_service_level(const Fabric& fabric, const Request& request, bool is_datagram) {
  constexpr uint8_t kUdpOverIpv6 = 0x9;
  constexpr uint8_t kUdpOverIpv4 = 0xa;
  if (is_datagram && fabric.device(request.source_port.device).link_layer == LinkLayer::ethernet) {
    return is_ipv4(request.path.gid) ? kUdpOverIpv4 : kUdpOverIpv6;
  }
  return request.path.service_level & 0xf;
}

}  // namespace sv::sim
