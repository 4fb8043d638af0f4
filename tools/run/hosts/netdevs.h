// The interfaces of one network namespace: the one that the caller is in when it makes this.
#pragma once

#include <memory>
#include <string>

#include "sim/config/topology.h"

struct nl_sock;

namespace sv::tools {

// Interfaces are named by their index. All throw Error.
class Netdevs {
 public:
  struct Interface {
    std::string name;
    int index = 0;
    std::string mac;
  };

  Netdevs();

  void add_bridge(const Interface& bridge) const;
  // A veth pair. Its near end is up and joins the bridge, and its far end is in that namespace.
  void add_cable(const Interface& near, int bridge, const Interface& far, int far_namespace,
                 uint32_t mtu) const;
  void bring_up(int index) const;
  void set_address(int index, const sim::InterfaceAddress& address, bool is_present) const;
  // It leads straight out of that interface. One that is there already stays.
  void add_route(int index, const sim::InterfaceAddress& subnet) const;

 private:
  std::unique_ptr<nl_sock, void (*)(nl_sock*)> socket_;
};

}  // namespace sv::tools
