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

// In host byte order.
uint64_t node_guid(const Fabric& fabric, uint32_t device);

// 0 on Ethernet.
uint16_t lid_of(const Fabric& fabric, PortId port);
std::optional<PortId> port_with_lid(const Fabric& fabric, uint16_t lid);

inline uint16_t pkey_table_length(const DeviceConfig& device) {
  return device.is_iwarp() ? 0 : kPkeyTableLength;
}
inline uint32_t gid_table_length(const DeviceConfig& device) {
  return device.is_iwarp() ? 1 : std::clamp(device.gid_count, 2U, kMaxGidSlots) + kMaxAddresses;
}

inline GidType gid_type(const Fabric& fabric, PortId port, uint32_t index) {
  const auto& table = fabric.port(port).gids;
  return index < table.size() ? table[index].type.load() : GidType::none;
}
inline bool is_roce_v2(const Fabric& fabric, PortId port, uint32_t index) {
  return gid_type(fabric, port, index) == GidType::v2;
}
// None for an empty entry.
inline std::optional<ibv_gid> gid_of(const Fabric& fabric, PortId port, uint32_t index) {
  if (gid_type(fabric, port, index) == GidType::none) return std::nullopt;
  return fabric.port(port).gids[index].gid;
}

// GidType::none stands for either.
bool has_gid(const Fabric& fabric, PortId port, const ibv_gid& gid, GidType type = GidType::none);
std::optional<PortId> port_with_gid(const Fabric& fabric, const ibv_gid& gid);

using ib::as_gid;
using ib::as_ip;
using ib::is_ipv4;
bool is_multicast(const ibv_gid& gid);
std::string describe(const ibv_gid& gid);
std::string describe(const IpAddress& ip);  // IPv4 in its own form

}  // namespace sv::sim
