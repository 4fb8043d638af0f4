#include "tools/run/hosts/netdevs.h"

#include <linux/if.h>
#include <netlink/route/addr.h>
#include <netlink/route/link/bridge.h>
#include <netlink/route/link/veth.h>
#include <netlink/route/route.h>

#include "sim/fabric/addresses.h"
#include "sim/os/text.h"
#include "tools/cli/error.h"

namespace sv::tools {
namespace {

template <class Object>
auto own(Object* object, void (*put)(Object*)) {
  if (object == nullptr) throw std::bad_alloc();
  return std::unique_ptr<Object, void (*)(Object*)>(object, put);
}

void check(int result, const std::string& what) {
  if (result < 0 && result != -NLE_EXIST)
    throw Error("cannot " + what + ": " + nl_geterror(result));
}

auto parsed(const std::string& text) {
  nl_addr* address = nullptr;
  check(nl_addr_parse(text.c_str(), AF_UNSPEC, &address), "read the address " + text);
  return own(address, nl_addr_put);
}

auto parsed(const sim::IpAddress& ip, uint8_t prefix) {
  return parsed(sim::concat(sim::describe(ip), "/", prefix));
}

void describe(rtnl_link* link, const Netdevs::Interface& interface) {
  rtnl_link_set_name(link, interface.name.c_str());
  rtnl_link_set_ifindex(link, interface.index);
  if (!interface.mac.empty()) rtnl_link_set_addr(link, parsed(interface.mac).get());
}

}  // namespace

Netdevs::Netdevs() : socket_(own(nl_socket_alloc(), nl_socket_free)) {
  check(nl_connect(socket_.get(), NETLINK_ROUTE), "open a netlink socket");
}

void Netdevs::add_bridge(const Interface& bridge) const {
  const auto link = own(rtnl_link_bridge_alloc(), rtnl_link_put);
  describe(link.get(), bridge);
  rtnl_link_set_flags(link.get(), IFF_UP);
  check(rtnl_link_add(socket_.get(), link.get(), NLM_F_CREATE), "make a bridge");
}

void Netdevs::add_cable(const Interface& near, int bridge, const Interface& far, int far_namespace,
                        uint32_t mtu) const {
  const auto link = own(rtnl_link_veth_alloc(), rtnl_link_put);
  const auto peer = own(rtnl_link_veth_get_peer(link.get()), rtnl_link_put);
  describe(link.get(), near);
  describe(peer.get(), far);
  for (rtnl_link* end : {link.get(), peer.get()}) {
    rtnl_link_set_mtu(end, mtu);
    // Otherwise each has a queue for every processor, and those take most of the time to make.
    rtnl_link_set_num_tx_queues(end, 1);
    rtnl_link_set_num_rx_queues(end, 1);
  }
  rtnl_link_set_master(link.get(), bridge);
  rtnl_link_set_flags(link.get(), IFF_UP);
  rtnl_link_set_ns_fd(peer.get(), far_namespace);
  check(rtnl_link_add(socket_.get(), link.get(), NLM_F_CREATE), "make a veth pair");
}

void Netdevs::bring_up(int index) const {
  const auto link = own(rtnl_link_alloc(), rtnl_link_put);
  const auto change = own(rtnl_link_alloc(), rtnl_link_put);
  rtnl_link_set_ifindex(link.get(), index);
  rtnl_link_set_flags(change.get(), IFF_UP);
  check(rtnl_link_change(socket_.get(), link.get(), change.get(), 0), "bring an interface up");
}

void Netdevs::set_address(int index, const sim::InterfaceAddress& address, bool is_present) const {
  const auto entry = own(rtnl_addr_alloc(), rtnl_addr_put);
  rtnl_addr_set_ifindex(entry.get(), index);
  rtnl_addr_set_local(entry.get(), parsed(address.ip, address.prefix_length()).get());
  if (!sim::is_ipv4(address.ip)) rtnl_addr_set_flags(entry.get(), IFA_F_NODAD);
  check(is_present ? rtnl_addr_add(socket_.get(), entry.get(), 0)
                   : rtnl_addr_delete(socket_.get(), entry.get(), 0),
        "set the address " + sim::describe(address.ip));
}

void Netdevs::add_route(int index, const sim::InterfaceAddress& subnet) const {
  const auto route = own(rtnl_route_alloc(), rtnl_route_put);
  rtnl_route_set_dst(route.get(),
                     parsed(subnet.subnet_of(subnet.ip), subnet.prefix_length()).get());
  rtnl_nexthop* const hop = rtnl_route_nh_alloc();
  rtnl_route_nh_set_ifindex(hop, index);
  rtnl_route_add_nexthop(route.get(), hop);
  check(rtnl_route_add(socket_.get(), route.get(), NLM_F_EXCL),
        "add a route to " + sim::describe(subnet.ip));
}

}  // namespace sv::tools
