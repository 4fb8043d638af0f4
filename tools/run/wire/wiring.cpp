#include "tools/run/wire/wiring.h"

#include <sys/stat.h>

#include <sstream>

#include "sim/os/text.h"
#include "tools/cli/error.h"
#include "tools/run/interfaces.h"
#include "tools/trace/fields/vocabulary.h"

namespace sv::tools {
namespace {

using sim::concat;

// The most that a packet has beside its payload (iboe_get_mtu in Linux).
constexpr uint32_t kHeaderBytes = 96;

// Soft-RoCE's. Programs take their peer's depth, and count on both devices being alike.
constexpr uint32_t kReadDepth = 128;

Interface usable_interface(const std::string& name) {
  const auto interfaces = own_interfaces();
  const auto found = interfaces.find(name);
  if (found == interfaces.end()) {
    std::vector<std::string_view> names;
    names.reserve(interfaces.size());
    for (const auto& entry : interfaces) names.push_back(entry.first);
    throw Error("--wire: " + unknown("network interface", name, names));
  }
  const Interface& interface = found->second;
  if (const uint32_t least = sim::bytes_of(IBV_MTU_256) + kHeaderBytes; interface.mtu < least) {
    throw Error(concat("--wire: the MTU of ", name, " is ", interface.mtu,
                       ", which is too small: RoCE needs ", least, " at least"));
  }
  if (!interface.is_up) throw Error("--wire: the interface " + name + " is down");
  if (interface.addresses.empty() && !interface.has_link_local)
    throw Error("--wire: the interface " + name + " has no IP address");
  return interface;
}

void add_networks(sim::WireConfig& wire, const std::string& list) {
  std::istringstream items(list + ",");
  for (std::string item; std::getline(items >> std::ws, item, ',');) {
    if (wire.network_count == wire.kMaxNetworks)
      throw Error(concat("--wire-peers takes ", wire.kMaxNetworks, " networks at most"));
    try {
      sim::InterfaceAddress network = parse_address(item.substr(0, item.find_last_not_of(' ') + 1));
      if (network.prefix == 0) network.prefix = sim::is_ipv4(network.ip) ? 32 : 128;
      wire.networks[wire.network_count++] = network;
    } catch (const Error& error) {
      throw Error(concat("--wire-peers: ", error.what()));
    }
  }
}

// GID 0 is link-local, and the addresses follow it, as on Soft-RoCE.
sim::DeviceConfig device_on(const Interface& interface) {
  sim::DeviceConfig device;
  device.mtu = IBV_MTU_4096;
  while (sim::bytes_of(device.mtu) + kHeaderBytes > interface.mtu)
    device.mtu = static_cast<ibv_mtu>(device.mtu - 1);
  device.address_count = std::min<size_t>(interface.addresses.size(), sim::kMaxAddresses);
  std::copy_n(interface.addresses.begin(), device.address_count, device.addresses.begin());
  device.gid_count = sim::is_ipv4(device.addresses[0].ip) ? 2 : 1;
  return device;
}

}  // namespace

std::string_view objection_to_wire(const sim::FabricConfig& config) {
  if (!config.hosts.empty()) return "hosts of its own: each machine is a host";
  if (config.devices.size() != 1 || config.devices[0].ports != 1)
    return "more than one device or port";
  if (config.devices[0].is_iwarp()) return "an iWARP device: the wire speaks RoCEv2";
  return config.virtual_clock ? "a virtual clock" : "";
}

sim::FabricConfig wired(sim::FabricConfig config, const FabricOptions& options) {
  if (options.wire_peers && !options.wire) throw Error("--wire-peers needs --wire");
  if (!options.wire) return config;
  if (options.host) throw Error("--wire cannot go with --host: each machine is a host");
  if (const std::string_view objection = objection_to_wire(config); !objection.empty())
    throw Error(concat("a fabric with --wire cannot have ", objection));
  const Interface interface = usable_interface(*options.wire);
  sim::FabricConfig model{
      .devices = {device_on(interface)},
      .wire = {std::string_view(*options.wire), interface.index, interface.link_local}};
  if (options.wire_peers) add_networks(model.wire, *options.wire_peers);
  return wired_like(std::move(config), model);
}

sim::FabricConfig wired_like(sim::FabricConfig config, const sim::FabricConfig& model) {
  if (model.wire.interface.empty() || !objection_to_wire(config).empty()) return config;
  sim::DeviceConfig& device = config.devices[0];
  const sim::DeviceConfig& pattern = model.devices[0];
  device.link_layer = sim::LinkLayer::ethernet;
  device.mtu = pattern.mtu;
  device.address_count = pattern.address_count;
  device.addresses = pattern.addresses;
  device.gid_count = pattern.gid_count;
  device.gids = pattern.gids;
  if (device.limits.max_rd_atomic == sim::Limits{}.max_rd_atomic)
    device.limits.max_rd_atomic = kReadDepth;
  config.wire = model.wire;
  return config;
}

std::string fabric_name_for(const sim::WireConfig& wire) {
  struct stat network {};
  stat("/proc/self/ns/net", &network);
  return concat("wire-", network.st_ino, "-", wire.index);
}

}  // namespace sv::tools
