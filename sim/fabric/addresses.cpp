#include "sim/fabric/addresses.h"

#include <arpa/inet.h>
#include <endian.h>

#include <bit>

namespace sv::sim {
namespace {

constexpr uint64_t kLinkLocalPrefix = 0xfe80ULL << 48;
constexpr uint32_t kPortsPerFabric = kMaxDevices * kMaxPorts;

uint16_t first_lid(const Fabric& fabric) {
  constexpr uint32_t kRanges = kFirstMulticastLid / kPortsPerFabric - 1;
  return static_cast<uint16_t>((1 + fabric.header().identity % kRanges) * kPortsPerFabric);
}

ibv_gid make_gid(uint64_t prefix, uint64_t interface) {
  return {.global = {.subnet_prefix = htobe64(prefix), .interface_id = htobe64(interface)}};
}

}  // namespace

uint64_t node_guid(const Fabric& fabric, uint32_t device) {
  return uint64_t{kVendorId} << 40 | (fabric.header().identity >> 32) << 8 | device << 4;
}

uint16_t lid_of(const Fabric& fabric, PortId port) {
  if (fabric.device(port.device).link_layer == LinkLayer::ethernet) return 0;
  return static_cast<uint16_t>(first_lid(fabric) + index_of(port));
}

std::optional<ibv_gid> gid_of(const Fabric& fabric, PortId port, uint32_t index) {
  const DeviceConfig& device = fabric.device(port.device);
  const uint64_t guid = node_guid(fabric, port.device) + port.number;
  if (!device.is_roce()) {
    if (index != 0) return std::nullopt;
    // That of iWARP is the port's MAC address.
    return device.is_iwarp() ? make_gid(uint64_t{2} << 56 | (guid << 24) >> 8, 0)
                             : make_gid(kLinkLocalPrefix, guid);
  }
  if (index >= device.gid_count) {
    if (port.number != 1 || index - device.gid_count >= device.address_count) return std::nullopt;
    return std::bit_cast<ibv_gid>(device.addresses[index - device.gid_count]);
  }
  const GidSlot slot = device.gids[index];
  if (slot == GidSlot::empty) return std::nullopt;
  if (slot == GidSlot::link_local || slot == GidSlot::link_local_v1) {
    return make_gid(kLinkLocalPrefix, guid);
  }
  const uint64_t network = 0x100 + (fabric.header().identity >> 16) % 0xfe00;
  return make_gid(0, 0xffff7f000000 | network << 8 | (index_of(port) + 1));
}

bool is_roce_v2(const Fabric& fabric, PortId port, uint32_t index) {
  const DeviceConfig& device = fabric.device(port.device);
  return device.is_roce() && (index >= device.gid_count || device.gids[index] <= GidSlot::ipv4);
}

std::optional<PortId> port_with_gid(const Fabric& fabric, const ibv_gid& gid) {
  std::optional<PortId> found;
  fabric.for_each_port([&](PortId port) {
    const DeviceConfig& device = fabric.device(port.device);
    const uint32_t used = device.is_roce() ? device.gid_count + device.address_count : 1;
    for (uint32_t index = 0; index < used && !found; ++index) {
      const auto own = gid_of(fabric, port, index);
      if (own && std::memcmp(own->raw, gid.raw, sizeof gid.raw) == 0) found = port;
    }
  });
  return found;
}

std::optional<PortId> destination_of(const Fabric& fabric, uint32_t device, const hw::Path& path) {
  const LinkLayer layer = fabric.device(device).link_layer;
  std::optional<PortId> port;
  if (path.global) {
    port = port_with_gid(fabric, path.gid);
  } else if (const uint32_t index = path.lid - first_lid(fabric); index < kPortsPerFabric) {
    port = PortId{static_cast<uint8_t>(index / kMaxPorts),
                  static_cast<uint8_t>(index % kMaxPorts + 1)};
  }
  if (!port || port->device >= fabric.config().device_count) return std::nullopt;
  const DeviceConfig& target = fabric.device(port->device);
  if (port->number > target.ports || !target.can_reach(fabric.device(device))) return std::nullopt;
  // Switches route by LID, and the port then checks the GID.
  if (layer == LinkLayer::infiniband && path.lid != lid_of(fabric, *port)) return std::nullopt;
  return port;
}

bool is_multicast(const ibv_gid& gid) {
  return gid.raw[0] == 0xff || (is_ipv4(gid) && gid.raw[12] >> 4 == 0xe);
}

std::string describe(const ibv_gid& gid) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  return inet_ntop(AF_INET6, gid.raw, text.data(), text.size());
}

}  // namespace sv::sim
