// Other devices that a command may meet. It may turn one down, but must not misuse it.
#include <bit>

#include "sim/config/demands.h"
#include "tools/explore/plan/trial_list.h"
#include "tools/trace/files.h"

namespace sv::tools {
namespace {

using sim::concat;
using sim::DeviceConfig;

constexpr uint64_t kUsualMemlock = 8 << 20;

DeviceConfig with_profile(const DeviceConfig& device, const std::string& profile) {
  DeviceConfig other = load_trace("", {.profile = profile}).config.devices[0];
  other.name = device.name;
  other.address_count = device.address_count;
  other.addresses = device.addresses;
  other.placement = device.placement;
  other.ports = device.ports;
  return other;
}

void add_profile(TrialList& list, const std::string& profile, TrialKind kind) {
  if (list.base.config.devices[0].profile.view() == profile) return;
  for (DeviceConfig& device :
       list.add("the device has the profile " + profile, kind).trace.config.devices) {
    device = with_profile(device, profile);
  }
}

// A pair gets a host for each side. Any other command gets two devices, and may use both.
void add_two_ends(TrialList& list, const std::string& name, TrialKind kind, DeviceConfig near,
                  DeviceConfig far) {
  // The connection manager takes its MTU and GIDs from the route, and loopback reaches no other
  // host.
  if (list.connects() || list.base.config.devices.size() != 1 || !list.base.config.hosts.empty())
    return;
  sim::FabricConfig& config = list.add(name, kind).trace.config;
  config.devices.clear();
  config.network = sim::HostNetwork::loopback;
  if (list.options.is_pair) {
    add_host(config, "node1", {near});
    add_host(config, "node2", {far});
  } else {
    far.name = std::string_view(concat(near.name.view(), "b"));
    add_host(config, "node1", {near, far});
  }
}

// On a network with IPv6 alone, each end is in its own subnet.
DeviceConfig with_ipv6(DeviceConfig device, uint8_t rail) {
  using enum sim::GidSlot;
  device = with_profile(device, "roce-dual");
  device.gids = {link_local_v1, link_local, ipv6_v1, ipv6};
  device.placement.rail = rail;
  device.address_count = 1;
  // Of the discard prefix, so that no socket of the command's gets anywhere with it.
  device.addresses = {{{{1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, rail, 0, 1}, 112}}};
  return device;
}

// A connection over loopback then has another device than the first in the list.
void add_second_adapter(TrialList& list) {
  if (!list.connects() || list.base.config.devices.size() != 1 || !list.base.config.hosts.empty())
    return;
  std::vector<DeviceConfig>& devices =
      list.add("connections leave by a second adapter", TrialKind::profile).trace.config.devices;
  DeviceConfig second = devices[0];
  second.name = std::string_view(concat(second.name.view(), "b"));
  second.address_count = 1;
  second.addresses = {{{{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 127, 0, 0, 1}}}};
  devices.push_back(second);
}

}  // namespace

void add_devices(TrialList& list) {
  for (const auto& [name, limit, least] : sim::kLowerableLimits) {
    const uint64_t peak = peak_of(list.run, name);
    if (peak <= least || (limit == &sim::Limits::max_sge_rd && !list.has_passed("RDMA_READ")))
      continue;
    const auto lower = static_cast<uint32_t>(
        least <= 1 ? least : std::max<uint64_t>(least, std::bit_floor(peak - 1)));
    Trial& trial = list.add(concat("the device's ", name, " is ", lower), TrialKind::limit);
    trial.key = concat("a lower ", name);
    for (DeviceConfig& device : trial.trace.config.devices)
      device.limits.*limit = std::min(device.limits.*limit, lower);
  }
  if (std::ranges::count(list.run.findings, "locked-memory", &Remark::id) != 0) {
    for (DeviceConfig& device :
         list.add("a process may lock 8 MiB", TrialKind::limit).trace.config.devices)
      device.limits.memlock = kUsualMemlock;
  }

  const DeviceConfig& usual = list.base.config.devices[0];
  DeviceConfig narrow = usual;
  narrow.mtu = usual.mtu > IBV_MTU_1024 ? IBV_MTU_1024 : IBV_MTU_4096;
  add_two_ends(list, "the two ends have different MTUs", TrialKind::profile, usual, narrow);
  add_second_adapter(list);
  // From these two it shows whether the command searches the GID table.
  for (const char* profile : {"roce", "roce-gaps"}) add_profile(list, profile, TrialKind::gid);
  add_two_ends(list, "the network has only IPv6, and a router between the ends", TrialKind::gid,
               with_ipv6(usual, 0), with_ipv6(usual, 1));
  add_two_ends(list, "the two ends have their GIDs at different indexes", TrialKind::gid,
               with_profile(usual, "roce-dual"), with_profile(usual, "roce-gaps"));
}

void add_more_devices(TrialList& list) {
  for (const ShippedFile& profile : shipped(Shelf::profiles)) {
    if (!is_any_of(profile.name, {"default", "strict", "roce", "roce-gaps"}))
      add_profile(list, profile.name, TrialKind::profile);
  }
}

}  // namespace sv::tools
