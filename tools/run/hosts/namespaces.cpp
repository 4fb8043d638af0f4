#include "tools/run/hosts/namespaces.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sys/prctl.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <set>

#include "sim/fabric/addresses.h"
#include "sim/fabric/host_files.h"
#include "sim/fabric/hosts.h"
#include "sim/fabric/interfaces.h"
#include "sim/fabric/routes.h"
#include "sim/os/text.h"
#include "sim/sysfs/attributes.h"
#include "tools/cli/error.h"
#include "tools/run/fabrics/store.h"
#include "tools/run/hosts/netdevs.h"
#include "tools/run/process/daemon.h"

namespace sv::tools {
namespace {

namespace fs = std::filesystem;
namespace os = sim::os;
using sim::concat;
using sim::InterfaceAddress;
using sim::PortId;

struct Kind {
  int flag;
  std::string_view link;
};
// Libraries take two processes with one IPC namespace to be able to share memory.
constexpr std::array kKinds{Kind{CLONE_NEWNET, sim::kNetLink}, Kind{CLONE_NEWUTS, "/uts"},
                            Kind{CLONE_NEWIPC, "/ipc"}};
constexpr const char* kUserLink = "/user";

// In our own user namespace, a process keeps these so that it can go on to another host.
constexpr std::array kKeptCapabilities{CAP_SYS_ADMIN, CAP_NET_ADMIN};

constexpr int kLoopback = 1;
constexpr int kFirstBridge = 1000;
constexpr int kFirstCable = 2000;

void keep_capabilities() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, 2> sets{};
  for (const int capability : kKeptCapabilities) sets[0].effective |= 1U << capability;
  sets[0].permitted = sets[0].inheritable = sets[0].effective;
  os::call(SYS_capset, &header, sets.data());
  for (const int capability : kKeptCapabilities)
    prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, capability, 0, 0);
}

bool write_setting(const std::string& path, const std::string& text) {
  return static_cast<bool>(std::ofstream(path) << text << std::flush);
}

class Keeper {
 public:
  explicit Keeper(sim::Fabric& fabric) : fabric_(fabric) {
    const bool is_privileged = unshare(CLONE_NEWNET) == 0;
    if (!is_privileged) become_owner();
    write_setting("/proc/sys/net/ipv6/conf/default/disable_ipv6", "1");
    home_ = os::open("/proc/self/ns/net", O_RDONLY);
    const Netdevs wiring;
    for (uint32_t host = 0; host < fabric.config().hosts.size(); ++host) add_host(host, wiring);
    copy_addresses();
    if (!is_privileged) keep_capabilities();
  }

  [[noreturn]] void keep() {
    constexpr auto kPatience = std::chrono::milliseconds(500);
    const auto& version = fabric_.header().topology_version;
    const std::string& folder = fabric_.folder();
    const std::string own_link = concat(sim::host_folder(fabric_, 0), sim::kNetLink);
    std::error_code failure;
    for (uint32_t seen = 0; fs::read_symlink(own_link, failure) == link_to(networks_[0]);) {
      try {
        if (const uint32_t now = version; std::exchange(seen, now) != now) {
          copy_addresses();
        } else {
          // A run that is killed removes nothing.
          const FileLock lock = lock_fabric(folder);
          remove_if_abandoned(folder);
        }
      } catch (const std::exception&) {
        // A program has changed the interfaces itself, and they are left as it wants them.
        setns(home_.get(), CLONE_NEWNET);
      }
      os::wait_on(version, seen, kPatience);
    }
    _exit(0);
  }

 private:
  static std::string link_to(int descriptor) {
    return concat("/proc/", getpid(), "/fd/", descriptor);
  }

  static int hold(const std::string& name, const std::string& folder) {
    const int descriptor = os::open("/proc/self/ns" + name, O_RDONLY).release();
    if (descriptor < 0) throw system_error("cannot open a namespace", -descriptor);
    fs::create_symlink(link_to(descriptor), folder + name);
    return descriptor;
  }

  // The user stays who they are: programs that refuse to run as root would refuse otherwise.
  void become_owner() const {
    const std::string user = concat(geteuid(), " ", geteuid(), " 1");
    const std::string group = concat(getegid(), " ", getegid(), " 1");
    if (unshare(CLONE_NEWUSER | CLONE_NEWNET) != 0 ||
        !write_setting("/proc/self/setgroups", "deny") ||
        !write_setting("/proc/self/uid_map", user) || !write_setting("/proc/self/gid_map", group)) {
      throw system_error("cannot make a user namespace");
    }
    hold(kUserLink, fabric_.folder());
  }

  void add_host(uint32_t host, const Netdevs& wiring) {
    const std::string_view name = fabric_.host_name(host);
    if (unshare(CLONE_NEWNET | CLONE_NEWUTS | CLONE_NEWIPC) != 0 ||
        sethostname(name.data(), name.size()) != 0) {
      throw system_error(concat("cannot make the namespaces of ", name));
    }
    for (const auto& [flag, link] : kKinds) {
      const int descriptor = hold(std::string(link), sim::host_folder(fabric_, host));
      if (flag == CLONE_NEWNET) networks_.push_back(descriptor);
    }
    // Only an address's own interface answers for it, and an answer may leave by another rail.
    for (const auto& [path, value] : {std::pair{"ipv4/conf/all/arp_ignore", "1"},
                                      {"ipv4/conf/all/rp_filter", "0"},
                                      {"ipv4/conf/default/rp_filter", "0"},
                                      {"ipv4/conf/all/promote_secondaries", "1"},
                                      {"ipv6/conf/default/addr_gen_mode", "1"},
                                      {"ipv6/conf/default/disable_ipv6", "1"}}) {
      write_setting(concat("/proc/sys/net/", path), value);
    }
    const Netdevs own;
    own.bring_up(kLoopback);
    for (const PortId port : ports_of(host)) {
      const sim::PortRecord& record = fabric_.port(port);
      // Rails that are routed share a bridge, and each host has a route to the subnets that it
      // lacks.
      const int bridge =
          kFirstBridge +
          static_cast<int>(fabric_.config().rails_are_routed ? 0 : rail_of(fabric_, port));
      if (bridges_.insert(bridge).second) wiring.add_bridge({concat("rail", bridge), bridge});
      const int cable = kFirstCable + static_cast<int>(index_of(port));
      wiring.add_cable({concat("cable", cable), cable}, bridge,
                       {std::string(record.netdev.view()), static_cast<int>(record.netdev_index),
                        sim::sysfs::mac_address_of(fabric_, port)},
                       networks_.back(), sim::sysfs::netdev_mtu(fabric_.device(port.device)));
      own.bring_up(static_cast<int>(record.netdev_index));
    }
  }

  std::vector<PortId> ports_of(uint32_t host) const {
    std::vector<PortId> ports;
    fabric_.for_each_port([&](PortId port) {
      if (fabric_.host_of(port.device) == host) ports.push_back(port);
    });
    return ports;
  }

  void copy_addresses() {
    std::map<sim::IpAddress, InterfaceAddress> subnets;
    fabric_.for_each_port([&](PortId port) {
      for (const InterfaceAddress& address : addresses_of(fabric_, port))
        subnets[address.subnet_of(address.ip)] = address;
    });
    for (uint32_t host = 0; host < networks_.size(); ++host) {
      if (setns(networks_[host], CLONE_NEWNET) != 0) throw system_error("cannot enter a namespace");
      const Netdevs own;
      std::map<bool, int> first_of_family;
      auto lacked = subnets;
      for (const PortId port : ports_of(host)) {
        for (const InterfaceAddress& address : copy_addresses(port, own)) {
          first_of_family.try_emplace(sim::is_ipv4(address.ip), fabric_.port(port).netdev_index);
          lacked.erase(address.subnet_of(address.ip));
        }
      }
      for (const auto& [ip, subnet] : lacked) {
        const auto way = first_of_family.find(sim::is_ipv4(ip));
        if (fabric_.config().rails_are_routed && way != first_of_family.end())
          own.add_route(way->second, subnet);
      }
    }
    // Or we would count as a process of the last host.
    if (setns(home_.get(), CLONE_NEWNET) != 0) throw system_error("cannot enter a namespace");
  }

  std::vector<InterfaceAddress> copy_addresses(PortId port, const Netdevs& own) {
    const sim::PortRecord& record = fabric_.port(port);
    const int index = static_cast<int>(record.netdev_index);
    const std::vector<InterfaceAddress> wanted = addresses_of(fabric_, port);
    const std::vector<InterfaceAddress> before = std::exchange(shown_[index_of(port)], wanted);
    for (const InterfaceAddress& address : before) {
      if (std::ranges::count(wanted, address) == 0) own.set_address(index, address, false);
    }
    for (const InterfaceAddress& address : wanted) {
      if (std::ranges::count(before, address) != 0) continue;
      // IPv6 is off until it is needed, as each interface with it floods all the others.
      if (!sim::is_ipv4(address.ip)) {
        write_setting(concat("/proc/sys/net/ipv6/conf/", record.netdev.view(), "/disable_ipv6"),
                      "0");
        own.set_address(index, link_local_address(fabric_, port), true);
      }
      own.set_address(index, address, true);
    }
    return wanted;
  }

  sim::Fabric& fabric_;
  os::Descriptor home_;
  std::vector<int> networks_;
  std::set<int> bridges_;
  std::map<uint32_t, std::vector<InterfaceAddress>> shown_;  // by port
};

}  // namespace

void start_keeper(sim::Fabric& fabric) {
  start_daemon("shadowverbs-net", [&](const auto& ready) {
    Keeper keeper(fabric);
    ready();
    keeper.keep();
  });
}

void enter_namespaces(const sim::Fabric& fabric, uint32_t host) {
  const auto fail = [&](int error) {
    throw Error(concat("cannot enter the namespaces of ", fabric.host_name(host), ": ",
                       os::describe(error),
                       ". If this is another container, give every run --network own"));
  };
  std::vector<os::Descriptor> all;
  for (const auto& [flag, link] : kKinds) {
    all.push_back(os::open(concat(sim::host_folder(fabric, host), link), O_RDONLY));
    if (!all.back()) fail(all.back().error());
  }
  const os::Descriptor user = os::open(fabric.folder() + kUserLink, O_RDONLY);
  // It gives EINVAL to one that is inside already.
  if (user && setns(user.get(), CLONE_NEWUSER) != 0 && errno != EINVAL) fail(errno);
  for (size_t index = 0; index < all.size(); ++index) {
    if (setns(all[index].get(), kKinds[index].flag) != 0) fail(errno);
  }
  if (user) keep_capabilities();
}

}  // namespace sv::tools
