#include "tools/run/interfaces.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>
#include <netpacket/packet.h>
#include <sys/ioctl.h>

#include <bit>
#include <memory>

#include "sim/os/system.h"
#include "tools/cli/error.h"

namespace sv::tools {
namespace {

sim::IpAddress ip_of(const sockaddr* address) {
  sim::IpAddress ip{};
  if (address->sa_family == AF_INET6)
    return std::bit_cast<sim::IpAddress>(reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr);
  std::memcpy(&ip[sim::kIpv4Offset], &reinterpret_cast<const sockaddr_in*>(address)->sin_addr,
              sizeof(in_addr));
  return ip;
}

uint32_t mtu_of(std::string_view name) {
  ifreq request{};
  name.copy(request.ifr_name, IFNAMSIZ - 1);
  const sim::os::Descriptor socket(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  return ioctl(socket.get(), SIOCGIFMTU, &request) == 0 ? request.ifr_mtu : 0;
}

// RFC 4291, appendix A.
sim::IpAddress link_local_for(const uint8_t* mac) {
  return {0xfe,   0x80,   0,    0,    0,      0,      0,     0, static_cast<uint8_t>(mac[0] ^ 2),
          mac[1], mac[2], 0xff, 0xfe, mac[3], mac[4], mac[5]};
}

void add_address(Interface& interface, const ifaddrs& entry) {
  sim::InterfaceAddress address{ip_of(entry.ifa_addr)};
  if (entry.ifa_addr->sa_family == AF_INET)
    address.ip[sim::kIpv4Offset - 2] = address.ip[sim::kIpv4Offset - 1] = UINT8_MAX;
  for (const uint8_t byte : ip_of(entry.ifa_netmask)) address.prefix += std::popcount(byte);
  if (!sim::is_link_local(address.ip)) return interface.addresses.push_back(address);
  if (!std::exchange(interface.has_link_local, true)) interface.link_local = address.ip;
}

}  // namespace

std::map<std::string, Interface> own_interfaces() {
  ifaddrs* list = nullptr;
  if (getifaddrs(&list) != 0) throw system_error("cannot list the network interfaces");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owned(list, freeifaddrs);
  std::map<std::string, Interface> interfaces;
  // The links come first, then the addresses by family.
  for (const ifaddrs* next = list; next != nullptr; next = next->ifa_next) {
    const std::string_view label = next->ifa_name;
    const std::string name(label.substr(0, label.find(':')));
    const auto [entry, is_new] = interfaces.try_emplace(name);
    Interface& interface = entry->second;
    if (is_new) {
      interface = {.index = if_nametoindex(name.c_str()),
                   .mtu = mtu_of(name),
                   .is_up = (next->ifa_flags & IFF_UP) != 0,
                   .is_loopback = (next->ifa_flags & IFF_LOOPBACK) != 0,
                   .link_local = {0xfe, 0x80}};
    }
    const int family = next->ifa_addr != nullptr ? next->ifa_addr->sa_family : AF_UNSPEC;
    if (family == AF_PACKET)
      interface.link_local =
          link_local_for(reinterpret_cast<sockaddr_ll*>(next->ifa_addr)->sll_addr);
    if (family == AF_INET || family == AF_INET6) add_address(interface, *next);
  }
  return interfaces;
}

}  // namespace sv::tools
