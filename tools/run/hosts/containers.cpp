#include "tools/run/hosts/containers.h"

#include <fcntl.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <bit>
#include <filesystem>
#include <map>

#include "sim/fabric/addresses.h"
#include "sim/fabric/interfaces.h"
#include "sim/fabric/routes.h"
#include "sim/os/text.h"
#include "tools/cli/error.h"
#include "tools/run/hosts/cluster.h"
#include "tools/trace/trace.h"

namespace sv::tools {
namespace {

namespace fs = std::filesystem;
using sim::concat;
using sim::InterfaceAddress;

constexpr uint32_t kContainers = 32;

sim::IpAddress ip_of(const sockaddr* address) {
  sim::IpAddress ip{};
  if (address->sa_family == AF_INET6)
    return std::bit_cast<sim::IpAddress>(reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr);
  std::memcpy(&ip[sim::kIpv4Offset], &reinterpret_cast<const sockaddr_in*>(address)->sin_addr,
              sizeof(in_addr));
  return ip;
}

// By name, so that eth0 is every container's first.
std::map<std::string, std::vector<InterfaceAddress>> own_interfaces() {
  ifaddrs* list = nullptr;
  if (getifaddrs(&list) != 0) throw system_error("cannot list the network interfaces");
  std::map<std::string, std::vector<InterfaceAddress>> interfaces;
  for (const ifaddrs* next = list; next != nullptr; next = next->ifa_next) {
    const int family = next->ifa_addr != nullptr ? next->ifa_addr->sa_family : AF_UNSPEC;
    if ((family != AF_INET && family != AF_INET6) ||
        (next->ifa_flags & (IFF_UP | IFF_LOOPBACK)) != IFF_UP)
      continue;
    InterfaceAddress address{ip_of(next->ifa_addr)};
    if (family == AF_INET)
      address.ip[sim::kIpv4Offset - 2] = address.ip[sim::kIpv4Offset - 1] = UINT8_MAX;
    for (const uint8_t byte : ip_of(next->ifa_netmask)) address.prefix += std::popcount(byte);
    if (!sim::is_link_local(address.ip)) interfaces[next->ifa_name].push_back(address);
  }
  freeifaddrs(list);
  return interfaces;
}

}  // namespace

sim::FabricConfig with_room_for_containers(sim::FabricConfig config) {
  const std::vector<sim::DeviceConfig> each = std::exchange(config.devices, {});
  for (uint32_t count = 0; count < kContainers; ++count) add_host(config, "", each);
  config.network = sim::HostNetwork::own;
  return config;
}

uint32_t join_as_container(sim::Fabric& fabric, const std::string& name) {
  if (const std::string fault = fault_in_host_name(name); !fault.empty())
    throw Error("--host: " + fault);
  const auto unnamed = fabric.find_host(name) ? std::nullopt : fabric.find_host("");
  const uint32_t host = unnamed ? *unnamed : host_named(fabric, name);
  const auto interfaces = own_interfaces();
  if (interfaces.empty())
    throw Error(name + " has no network interface with an address, for its devices to take");
  for (const auto& [netdev, addresses] : interfaces) {
    for (const InterfaceAddress& address : addresses) {
      const auto holder = port_with_address(fabric, address.ip);
      if (!holder || fabric.host_of(holder->device) == host) continue;
      throw Error(concat("the address ", sim::describe(address.ip), " is used twice: by ",
                         describe(fabric, *holder), " and by ", netdev, " of ", name,
                         ". For hosts that share a network stack, make the fabric with --hosts"));
    }
  }
  fabric.host(host).config.name = std::string_view(name);
  auto next = interfaces.begin();
  fabric.for_each_port([&](sim::PortId port) {
    if (fabric.host_of(port.device) != host || next == interfaces.end()) return;
    take_interface(fabric, port, next->first, if_nametoindex(next->first.c_str()), next->second);
    ++next;
  });
  publish_host(fabric, host);
  return host;
}

UserClaim::UserClaim(const std::string& fabric_folder) {
  const fs::path folder(fabric_folder);
  const std::string ending = "." + folder.filename().string() + ".hosts";
  path_ = folder.parent_path().string() + ending;
  std::error_code ignored;
  for (const fs::directory_entry& entry :
       fs::directory_iterator(folder.parent_path().parent_path(), ignored)) {
    if (entry.path() == path_ || !entry.path().native().ends_with(ending)) continue;
    const sim::os::Descriptor theirs =
        sim::os::open(entry.path(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
    struct stat status {};
    if (!theirs || flock(theirs.get(), LOCK_EX | LOCK_NB) == 0 || fstat(theirs.get(), &status) != 0)
      continue;
    throw Error(concat("fabric '", folder.filename().string(), "' is in use by user ",
                       status.st_uid, ", and this is user ", geteuid(),
                       ": all the containers of a fabric must run as one user"));
  }
  file_ = sim::os::open(path_, O_RDONLY | O_CREAT | O_NOFOLLOW);
  fchmod(file_.get(), 0644);
  flock(file_.get(), LOCK_SH);
}

UserClaim::~UserClaim() {
  if (flock(file_.get(), LOCK_EX | LOCK_NB) == 0) unlink(path_.c_str());
}

}  // namespace sv::tools
