#include "sim/wire/socket.h"

#include <linux/sock_diag.h>
#include <netinet/udp.h>

#include "sim/fabric/addresses.h"
#include "sim/os/error.h"

namespace sv::sim::wire {
namespace {

constexpr int kBufferBytes = 4 << 20;  // the kernel grants no more than net.core.rmem_max

struct Option {
  int level;
  int name;
  int value = 1;
};

constexpr auto kOptions = std::to_array<Option>({
    // With these an IPv4 packet has DF and an id of 0, which the ICRC must know.
    {SOL_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DO},
    {SOL_IPV6, IPV6_MTU_DISCOVER, IPV6_PMTUDISC_DO},
    {SOL_IPV6, IPV6_RECVPKTINFO},
    {SOL_IP, IP_RECVTOS},
    {SOL_IP, IP_RECVTTL},
    {SOL_IPV6, IPV6_RECVTCLASS},
    {SOL_IPV6, IPV6_RECVHOPLIMIT},
    {SOL_UDP, UDP_NO_CHECK6_RX},  // RoCE leaves UDP's checksum out, even over IPv6
    {SOL_UDP, UDP_GRO},
    {SOL_SOCKET, SO_RCVBUF, kBufferBytes},
    {SOL_SOCKET, SO_SNDBUF, kBufferBytes},
});

long set(const os::Descriptor& socket, int level, int name, const auto& value) {
  return os::call(SYS_setsockopt, socket.get(), level, name, &value, sizeof value);
}

void require(long result, const WireConfig& config, std::string_view what) {
  const auto error = static_cast<int>(-result);
  if (result < 0)
    refuse(error, "cannot ", what, " on ", config.interface.view(), ": ", os::describe(error));
}

sockaddr_in6 address_of(const IpAddress& ip) {
  return {AF_INET6, htons(ib::kRocePort), 0, std::bit_cast<in6_addr>(ip)};
}

os::Descriptor open_socket(const WireConfig& config) {
  os::Descriptor socket(os::call(SYS_socket, AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  require(socket.get(), config, "open a socket for IPv4 and IPv6");
  require(set(socket, SOL_IPV6, IPV6_V6ONLY, 0), config, "use IPv4");
  return socket;
}

msghdr header_for(const Datagrams& datagrams, MessageParts& parts) {
  const ib::Flow& flow = datagrams.flow;
  parts = {address_of(flow.destination), piece(datagrams.bytes.data(), datagrams.bytes.size())};
  msghdr header = parts.header();
  header.msg_controllen = 0;
  const auto add = [&](int level, int type, const auto& value) {
    auto* const control =
        new (&parts.control[header.msg_controllen]) cmsghdr{CMSG_LEN(sizeof value), level, type};
    std::memcpy(CMSG_DATA(control), &value, sizeof value);
    header.msg_controllen += CMSG_SPACE(sizeof value);
  };
  const bool ipv4 = is_ipv4(flow.destination);
  add(SOL_IPV6, IPV6_PKTINFO, in6_pktinfo{std::bit_cast<in6_addr>(flow.source)});
  add(ipv4 ? SOL_IP : SOL_IPV6, ipv4 ? IP_TTL : IPV6_HOPLIMIT, std::max<int>(flow.hop_limit, 1));
  if (flow.traffic_class != 0)
    add(ipv4 ? SOL_IP : SOL_IPV6, ipv4 ? IP_TOS : IPV6_TCLASS, int{flow.traffic_class});
  if (datagrams.bytes.size() > datagrams.segment)
    add(SOL_UDP, UDP_SEGMENT, static_cast<uint16_t>(datagrams.segment));
  return header;
}

template <class Value>
Value value_of(const cmsghdr* control) {
  Value value{};
  std::memcpy(&value, CMSG_DATA(control), sizeof value);
  return value;
}

Datagrams datagrams_of(mmsghdr& message, const MessageParts& parts) {
  Datagrams datagrams{{.source = std::bit_cast<IpAddress>(parts.address.sin6_addr),
                       .source_port = ntohs(parts.address.sin6_port)},
                      {static_cast<std::byte*>(parts.data.iov_base), message.msg_len},
                      message.msg_len};
  ib::Flow& flow = datagrams.flow;
  for (cmsghdr* control = CMSG_FIRSTHDR(&message.msg_hdr); control != nullptr;
       control = CMSG_NXTHDR(&message.msg_hdr, control)) {
    const auto is = [&](int level, int type) {
      return control->cmsg_level == level && control->cmsg_type == type;
    };
    if (is(SOL_IPV6, IPV6_PKTINFO)) flow.destination = value_of<IpAddress>(control);
    if (is(SOL_IP, IP_TOS)) flow.traffic_class = value_of<uint8_t>(control);
    if (is(SOL_IPV6, IPV6_TCLASS)) flow.traffic_class = value_of<int>(control);
    if (is(SOL_IP, IP_TTL) || is(SOL_IPV6, IPV6_HOPLIMIT)) flow.hop_limit = value_of<int>(control);
    if (is(SOL_UDP, UDP_GRO)) datagrams.segment = std::max(value_of<int>(control), 1);
  }
  return datagrams;
}

bool fills_half(int socket, size_t taken) {
  std::array<uint32_t, SK_MEMINFO_VARS> memory{};
  socklen_t size = sizeof memory;
  return os::call(SYS_getsockopt, socket, SOL_SOCKET, SO_MEMINFO, memory.data(), &size) == 0 &&
         taken + memory[SK_MEMINFO_RMEM_ALLOC] > memory[SK_MEMINFO_RCVBUF] / 2;
}

}  // namespace

os::Descriptor open_port(const WireConfig& config) {
  os::Descriptor socket = open_socket(config);
  require(set(socket, SOL_SOCKET, SO_BINDTOIFINDEX, config.index), config,
          "keep a socket (which needs Linux 5.7)");
  for (const auto& [level, name, value] : kOptions)
    require(set(socket, level, name, value), config, "set a socket's options");
  // A link that is slower than we are holds senders back, and one that is dead does not.
  set(socket, SOL_SOCKET, SO_SNDTIMEO, timeval{.tv_usec = 20'000});
  const sockaddr_in6 any = address_of({});
  const long result = os::call(SYS_bind, socket.get(), &any, sizeof any);
  if (result == -EADDRINUSE) {
    refuse(EADDRINUSE, "UDP port ", ib::kRocePort, " is taken on ", config.interface.view(),
           ": by Soft-RoCE (rdma_rxe), by another user's run or one with another --fabric, or by "
           "another program");
  }
  require(result, config, concat("take UDP port ", ib::kRocePort));
  return socket;
}

IpAddress source_for(const WireConfig& config, const IpAddress& destination) {
  const os::Descriptor socket = open_socket(config);
  sockaddr_in6 address = address_of(destination);
  if (is_link_local(destination)) address.sin6_scope_id = config.index;
  socklen_t size = sizeof address;
  require(os::call(SYS_connect, socket.get(), &address, size), config, "find a route");
  os::call(SYS_getsockname, socket.get(), &address, &size);
  return std::bit_cast<IpAddress>(address.sin6_addr);
}

long send(int socket, std::span<const Datagrams> batch) {
  std::array<MessageParts, kBatch> parts;
  std::array<mmsghdr, kBatch> headers;
  const size_t count = std::min(batch.size(), kBatch);
  for (size_t index = 0; index < count; ++index)
    headers[index] = {header_for(batch[index], parts[index])};
  return os::call(SYS_sendmmsg, socket, headers.data(), count, MSG_NOSIGNAL);
}

Arrivals::Arrivals() {
  for (size_t index = 0; index < kBatch; ++index) {
    parts_[index].data = piece(&bytes_[index * kSlotBytes], kSlotBytes);
    headers_[index] = {parts_[index].header()};
  }
}

std::span<const Datagrams> Arrivals::receive(int socket) {
  const auto count = static_cast<size_t>(
      std::max(os::call(SYS_recvmmsg, socket, headers_.data(), kBatch, MSG_DONTWAIT, nullptr), 0L));
  size_t bytes = 0;
  for (size_t index = 0; index < count; ++index) {
    received_[index] = datagrams_of(headers_[index], parts_[index]);
    bytes += headers_[index].msg_len;
    headers_[index] = {parts_[index].header()};
  }
  were_congested_ = (count == kBatch || bytes > 2 * kSlotBytes) && fills_half(socket, bytes);
  return std::span(received_).first(count);
}

}  // namespace sv::sim::wire
