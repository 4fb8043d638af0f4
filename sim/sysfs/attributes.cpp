#include "sim/sysfs/attributes.h"

#include <endian.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "sim/fabric/addresses.h"
#include "sim/fabric/counters.h"
#include "sim/os/text.h"
#include "sim/sysfs/layout.h"

namespace sv::sim::sysfs {
namespace {

// Counters that monitoring expects of every port, for events that never happen here.
constexpr auto kQuietCounters = std::to_array<std::string_view>(
    {"VL15_dropped", "excessive_buffer_overrun_errors", "link_error_recovery",
     "local_link_integrity_errors", "port_rcv_constraint_errors", "port_rcv_remote_physical_errors",
     "port_rcv_switch_relay_errors", "port_xmit_constraint_errors", "port_xmit_wait",
     "symbol_error"});

std::string digits(uint64_t value, int width) {
  std::array<char, 24> text{};
  std::snprintf(text.data(), text.size(), "%0*llx", width, static_cast<unsigned long long>(value));
  return text.data();
}

// "0002:c903:0001:0203"
std::string in_groups(uint64_t value) {
  std::string text = digits(value, 16);
  for (const size_t place : {12, 8, 4}) text.insert(place, ":");
  return text;
}

std::string mask_of_all(long processors) {
  std::string mask;
  for (; processors > 32; processors -= 32) mask += ",ffffffff";
  return digits((uint64_t{1} << processors) - 1, 1) + mask;
}

}  // namespace

Attributes device_attributes(const Fabric& fabric, uint32_t device) {
  const std::string guid = in_groups(node_guid(fabric, device));
  const long processors = std::max(sysconf(_SC_NPROCESSORS_CONF), 1L);
  return {
      {"node_type", fabric.device(device).is_iwarp() ? "4: RNIC" : "1: CA"},
      {"node_guid", guid},
      {"sys_image_guid", guid},
      {"node_desc", concat("shadowverbs ", fabric.device(device).name.view())},
      {"fw_ver", concat(kFirmwareVersion)},
      {"hca_type", "shadowverbs"},
      {"hw_rev", "0"},
      {"board_id", concat("shadowverbs-", fabric.device(device).profile.view())},
      {"device/modalias", kModalias},
      {"device/vendor", concat(Hex{kVendorId})},
      {"device/device", "0x" + digits(kPartId, 4)},
      {"device/numa_node", "-1"},
      {"device/local_cpus", mask_of_all(processors)},
      {"device/local_cpulist", processors == 1 ? "0" : concat("0-", processors - 1)},
      {concat("device/net/", kInterface, "/dev_id"), "0x0"},
      {concat("device/net/", kInterface, "/dev_port"), "0"},
  };
}

Attributes fixed_port_attributes(const Fabric& fabric, PortId port) {
  const DeviceConfig& device = fabric.device(port.device);
  const bool is_ethernet = device.link_layer == LinkLayer::ethernet;
  const bool is_roce = device.is_roce();
  Attributes all{
      {"link_layer", is_ethernet ? "Ethernet" : "InfiniBand"},
      {"rate", "100 Gb/sec (4X EDR)"},
      {"lid", concat(Hex{lid_of(fabric, port)})},
      {"lid_mask_count", "0"},
      {"sm_lid", concat(Hex{is_ethernet ? uint16_t{0} : kSubnetManagerLid})},
      {"sm_sl", "0"},
      {"cap_mask", "0x" + digits(IBV_PORT_CM_SUP | (is_roce ? IBV_PORT_IP_BASED_GIDS : 0), 8)},
  };
  for (uint32_t index = 0; index < pkey_table_length(device); ++index) {
    all.push_back({concat("pkeys/", index), "0x" + digits(index == 0 ? kDefaultPkey : 0, 4)});
  }
  for (uint32_t index = 0; index < gid_table_length(device); ++index) {
    const std::optional<ibv_gid> gid = gid_of(fabric, port, index);
    const auto [prefix, interface] = gid.value_or(ibv_gid{}).global;
    all.push_back(
        {concat("gids/", index), in_groups(be64toh(prefix)) + ":" + in_groups(be64toh(interface))});
    const char* const type = is_roce_v2(fabric, port, index) ? "RoCE v2" : "IB/RoCE v1";
    all.push_back({concat("gid_attrs/types/", index), gid ? type : ""});
    all.push_back({concat("gid_attrs/ndevs/", index), is_roce && gid ? concat(kInterface) : ""});
  }
  for (const std::string_view name : kQuietCounters)
    all.push_back({concat("counters/", name), "0"});
  return all;
}

Attributes port_state_attributes(const Fabric& fabric, PortId port) {
  const bool is_active = fabric.is_active(port);
  return {
      {"state", is_active ? "4: ACTIVE" : "1: DOWN"},
      {"phys_state", is_active ? "5: LinkUp" : "3: Disabled"},
  };
}

Attributes port_counter_attributes(Fabric& fabric, PortId port) {
  Attributes all;
  const CounterValues values = read_counters(fabric, port);
  for (size_t index = 0; index < kCounters.size(); ++index) {
    const auto& [name, folder, unit] = kCounters[index];
    all.push_back({concat(folder, "/", name), concat(values[index] / unit)});
  }
  return all;
}

}  // namespace sv::sim::sysfs
