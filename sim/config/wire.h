// The network interface on which a fabric's one port speaks RoCEv2 to other machines.
#pragma once

#include <algorithm>
#include <span>

#include "sim/config/topology.h"

namespace sv::sim {

struct WireConfig {
  static constexpr uint32_t kMaxNetworks = 16;

  FixedText<15> interface;  // empty: nothing leaves the machine
  uint32_t index = 0;
  IpAddress link_local{};
  uint32_t network_count = 0;  // 0: any address may be a peer's
  std::array<InterfaceAddress, kMaxNetworks> networks{};

  bool admits(const IpAddress& peer) const {
    return network_count == 0 ||
           std::ranges::any_of(std::span(networks).first(std::min(network_count, kMaxNetworks)),
                               [&](const auto& network) { return network.is_neighbour_of(peer); });
  }
  bool operator==(const WireConfig&) const = default;
};

}  // namespace sv::sim
