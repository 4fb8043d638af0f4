#include "sim/sysfs/attributes.h"

#include <endian.h>

#include <algorithm>
#include <cstdio>

#include "sim/fabric/addresses.h"
#include "sim/fabric/counters.h"
#include "sim/os/text.h"
#include "sim/sysfs/layout.h"
#include "sim/sysfs/pci.h"

namespace sv::sim::sysfs {
namespace {

// Counters that monitoring expects of every port, for events that never happen here.
constexpr auto kQuietCounters = std::to_array<std::string_view>(
    {"VL15_dropped", "excessive_buffer_overrun_errors", "link_error_recovery",
     "local_link_integrity_errors", "port_rcv_constraint_errors", "port_rcv_remote_physical_errors",
     "port_rcv_switch_relay_errors", "port_xmit_constraint_errors", "port_xmit_wait",
     "symbol_error"});

// "0002:c903:0001:0203"
std::string in_groups(uint64_t value) {
  std::string text = hex_digits(value, 16);
  for (const size_t place : {12, 8, 4}) text.insert(place, ":");
  return text;
}

uint32_t megabits_of(const PortRecord& port) {
  uint32_t megabits = 0;
  for (const LaneSpeed& speed : kLaneSpeeds) {
    for (const LinkWidth& width : kLinkWidths) {
      if (speed.value == port.speed && width.value == port.width)
        megabits = speed.megabits * width.lanes;
    }
  }
  return megabits;
}

std::string_view name_with(const auto& table, uint8_t value) {
  const auto found =
      std::ranges::find_if(table, [&](const auto& row) { return row.value == value; });
  return found != table.end() ? found->name : "";
}

}  // namespace

std::string hex_digits(uint64_t value, int width) {
  std::array<char, 24> text{};
  std::snprintf(text.data(), text.size(), "%0*llx", width, static_cast<unsigned long long>(value));
  return text.data();
}

std::string mac_address_of(const Fabric& fabric, PortId port) {
  std::string text =
      "02" + hex_digits((node_guid(fabric, port.device) + port.number) % (uint64_t{1} << 40), 10);
  for (const size_t place : {10, 8, 6, 4, 2}) text.insert(place, ":");
  return text;
}

Attributes device_attributes(const Fabric& fabric, uint32_t device) {
  const std::string guid = in_groups(node_guid(fabric, device));
  Attributes all{
      {"node_type", fabric.device(device).is_iwarp() ? "4: RNIC" : "1: CA"},
      {"node_guid", guid},
      {"sys_image_guid", guid},
      {"node_desc", concat("shadowverbs ", fabric.device(device).name.view())},
      {"fw_ver", concat(kFirmwareVersion)},
      {"hca_type", "shadowverbs"},
      {"hw_rev", "0"},
      {"board_id", concat("shadowverbs-", fabric.device(device).profile.view())},
      {"device/modalias", kModalias},
  };
  // In a cluster `device` is a PCI function, which has the rest.
  if (fabric.is_cluster()) return all;
  const std::string netdev = concat("device/net/", fabric.record_of(device).ports[0].netdev.view());
  all.insert(all.end(), {{"device/vendor", concat(Hex{kVendorId})},
                         {"device/device", "0x" + hex_digits(kPartId, 4)},
                         {netdev + "/dev_id", "0x0"},
                         {netdev + "/dev_port", "0"}});
  for (const auto& [name, text] : locality_attributes({})) all.push_back({"device/" + name, text});
  return all;
}

Attributes netdev_attributes(const Fabric& fabric, PortId port) {
  const PortRecord& record = fabric.port(port);
  return {{"address", mac_address_of(fabric, port)},
          {"addr_len", "6"},
          {"carrier", "1"},
          {"dev_id", concat(Hex{port.number - 1U})},
          {"dev_port", concat(port.number - 1)},
          {"flags", "0x1003"},
          {"ifindex", concat(record.netdev_index)},
          {"mtu", concat(netdev_mtu(fabric.device(port.device)))},
          {"operstate", "up"},
          {"speed", concat(megabits_of(record))},
          {"type", "1"}};
}

Attributes fixed_port_attributes(const Fabric& fabric, PortId port) {
  const DeviceConfig& device = fabric.device(port.device);
  const bool is_ethernet = device.link_layer == LinkLayer::ethernet;
  const bool is_roce = device.is_roce();
  Attributes all{
      {"link_layer", is_ethernet ? "Ethernet" : "InfiniBand"},
      {"lid", concat(Hex{lid_of(fabric, port)})},
      {"lid_mask_count", "0"},
      {"sm_lid", concat(Hex{is_ethernet ? uint16_t{0} : kSubnetManagerLid})},
      {"sm_sl", "0"},
      {"cap_mask", "0x" + hex_digits(IBV_PORT_CM_SUP | (is_roce ? IBV_PORT_IP_BASED_GIDS : 0), 8)},
  };
  for (uint32_t index = 0; index < pkey_table_length(device); ++index) {
    all.push_back({concat("pkeys/", index), "0x" + hex_digits(index == 0 ? kDefaultPkey : 0, 4)});
  }
  for (const std::string_view name : kQuietCounters)
    all.push_back({concat("counters/", name), "0"});
  return all;
}

Attributes port_gid_attributes(const Fabric& fabric, PortId port) {
  const DeviceConfig& device = fabric.device(port.device);
  Attributes all;
  for (uint32_t index = 0; index < gid_table_length(device); ++index) {
    const std::optional<ibv_gid> gid = gid_of(fabric, port, index);
    const auto [prefix, interface] = gid.value_or(ibv_gid{}).global;
    all.push_back(
        {concat("gids/", index), in_groups(be64toh(prefix)) + ":" + in_groups(be64toh(interface))});
    const char* const type = is_roce_v2(fabric, port, index) ? "RoCE v2" : "IB/RoCE v1";
    all.push_back({concat("gid_attrs/types/", index), gid ? type : ""});
    all.push_back({concat("gid_attrs/ndevs/", index),
                   device.is_roce() && gid ? concat(fabric.port(port).netdev.view()) : ""});
  }
  return all;
}

Attributes port_state_attributes(const Fabric& fabric, PortId port) {
  const bool is_active = fabric.is_active(port);
  const PortRecord& record = fabric.port(port);
  const uint32_t megabits = megabits_of(record);
  return {
      {"rate", concat(megabits / 1000, megabits % 1000 != 0 ? ".5" : "", " Gb/sec (",
                      name_with(kLinkWidths, record.width), " ",
                      name_with(kLaneSpeeds, record.speed), ")")},
      {"state", is_active ? "4: ACTIVE" : "1: DOWN"},
      {"phys_state", is_active ? "5: LinkUp" : "3: Disabled"},
  };
}

Attributes port_counter_attributes(const CounterValues& values) {
  Attributes all;
  for (size_t index = 0; index < kCounters.size(); ++index) {
    const auto& [name, folder, unit] = kCounters[index];
    all.push_back({concat(folder, "/", name), concat(values[index] / unit)});
  }
  return all;
}

}  // namespace sv::sim::sysfs
