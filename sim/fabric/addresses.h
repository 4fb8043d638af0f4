// The GUIDs, LIDs and GIDs of a fabric's ports. They are drawn from the fabric's random identity,
// so that a client started on the wrong fabric does not reach itself.
#pragma once

#include <optional>
#include <string>

#include "hardware/formats.h"
#include "sim/fabric/fabric.h"
#include "sim/ib/network_headers.h"

namespace sv::sim {

inline constexpr uint32_t kPkeyTableLength = 1;
inline constexpr uint16_t kDefaultPkey = 0xffff;
inline constexpr uint16_t kFirstMulticastLid = 0xc000;
inline constexpr uint16_t kSubnetManagerLid = 1;
inline constexpr uint32_t kVendorId = 0x025356;  // locally administered, so no vendor's
inline constexpr uint32_t kPartId = 1;
inline constexpr std::string_view kFirmwareVersion = "1.0.0";
// 4X EDR, 100 Gb/s, in the encodings of ibv_port_attr.
inline constexpr uint8_t kActiveWidth = 2;
inline constexpr uint8_t kActiveSpeed = 32;

constexpr uint32_t index_of(PortId port) { return port.device * kMaxPorts + port.number - 1U; }

// In host byte order.
uint64_t node_guid(const Fabric& fabric, uint32_t device);

// 0 on Ethernet.
uint16_t lid_of(const Fabric& fabric, PortId port);

inline uint16_t pkey_table_length(const DeviceConfig& device) {
  return device.is_iwarp() ? 0 : kPkeyTableLength;
}
inline uint32_t gid_table_length(const DeviceConfig& device) {
  return device.is_iwarp() ? 1 : std::max(device.gid_count, 2U) + kMaxAddresses;
}

// On RoCE the table is DeviceConfig::gids, whose IPv4 address is the port's own in 127.0.0.0/8, and
// then the device's addresses. Other ports have entry 0 alone. None for an empty entry.
std::optional<ibv_gid> gid_of(const Fabric& fabric, PortId port, uint32_t index);
bool is_roce_v2(const Fabric& fabric, PortId port, uint32_t index);

std::optional<PortId> port_with_gid(const Fabric& fabric, const ibv_gid& gid);

// The port that a unicast path from `device` leads to.
std::optional<PortId> destination_of(const Fabric& fabric, uint32_t device, const hw::Path& path);

using ib::is_ipv4;
bool is_multicast(const ibv_gid& gid);
std::string describe(const ibv_gid& gid);

}  // namespace sv::sim
