#include "provider/cm/socket_address.h"

#include <endian.h>
#include <netinet/in.h>

#include "provider/cm/bytes.h"
#include "sim/fabric/addresses.h"
#include "sim/os/error.h"

namespace sv::provider::cm {
namespace {

using sim::kIpv4Offset;
using sim::cm::Endpoint;
using sim::cm::Family;

constexpr uint64_t kPortBits = 16;

// sockaddr_ib, which only librdmacm's headers declare. All is big-endian but the family.
struct InfinibandAddress {
  uint16_t family;
  uint16_t pkey;
  uint32_t flow;
  sim::IpAddress gid;
  uint64_t service;
  uint64_t service_mask;
  uint64_t scope;
};

Endpoint read_infiniband(const InfinibandAddress& address) {
  const uint64_t service = be64toh(address.service & address.service_mask);
  if (service >> 2 * kPortBits != 0) {
    sim::refuse(EPROTONOSUPPORT, "the service ID ", sim::Hex{service}, " is in no port space");
  }
  return {.family = Family::ib,
          .space = static_cast<sim::cm::PortSpace>(service >> kPortBits),
          .port = static_cast<uint16_t>(service),
          .address = address.gid};
}

template <class T>
uint16_t put(const T& address, std::span<std::byte> bytes) {
  std::memcpy(bytes.data(), &address, std::min(sizeof address, bytes.size()));
  return sizeof address;
}

}  // namespace

size_t address_size(std::span<const std::byte> bytes) {
  const auto family = from_bytes<sa_family_t>(bytes);
  const size_t size = family == AF_INET    ? sizeof(sockaddr_in)
                      : family == AF_INET6 ? sizeof(sockaddr_in6)
                      : family == AF_IB    ? sizeof(InfinibandAddress)
                                           : 0;
  return size <= bytes.size() ? size : 0;
}

Endpoint read_address(std::span<const std::byte> bytes) {
  const auto family = from_bytes<sa_family_t>(bytes);
  if (address_size(bytes) == 0) sim::refuse(EINVAL, "address family ", family, " is not supported");
  if (family == AF_IB) return read_infiniband(from_bytes<InfinibandAddress>(bytes));

  Endpoint endpoint = Endpoint::wildcard(family == AF_INET ? Family::ipv4 : Family::ipv6);
  if (family == AF_INET) {
    const auto address = from_bytes<sockaddr_in>(bytes);
    endpoint.port = ntohs(address.sin_port);
    std::memcpy(&endpoint.address[kIpv4Offset], &address.sin_addr, sizeof address.sin_addr);
  } else {
    const auto address = from_bytes<sockaddr_in6>(bytes);
    endpoint.port = ntohs(address.sin6_port);
    endpoint.scope = address.sin6_scope_id;
    std::ranges::copy(address.sin6_addr.s6_addr, endpoint.address.begin());
  }
  return endpoint;
}

uint16_t write_address(const Endpoint& endpoint, std::span<std::byte> bytes) {
  if (endpoint.family == Family::ipv4) {
    sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(endpoint.port)};
    std::memcpy(&address.sin_addr, &endpoint.address[kIpv4Offset], sizeof address.sin_addr);
    return put(address, bytes);
  }
  if (endpoint.family == Family::ipv6) {
    sockaddr_in6 address{.sin6_family = AF_INET6,
                         .sin6_port = htons(endpoint.port),
                         .sin6_scope_id = endpoint.scope};
    std::ranges::copy(endpoint.address, address.sin6_addr.s6_addr);
    return put(address, bytes);
  }
  if (endpoint.family != Family::ib) return 0;
  return put(InfinibandAddress{.family = AF_IB,
                               .pkey = htobe16(sim::kDefaultPkey),
                               .gid = endpoint.address,
                               .service = htobe64(service_id_of(endpoint)),
                               .service_mask = UINT64_MAX},
             bytes);
}

uint64_t service_id_of(const Endpoint& endpoint) {
  return uint64_t{static_cast<uint16_t>(endpoint.space)} << kPortBits | endpoint.port;
}

}  // namespace sv::provider::cm
