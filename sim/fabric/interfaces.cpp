#include "sim/fabric/interfaces.h"

#include <endian.h>
#include <fcntl.h>

#include "sim/fabric/addresses.h"
#include "sim/fabric/routes.h"
#include "sim/os/file_lock.h"
#include "sim/os/text.h"

namespace sv::sim {
namespace {

constexpr uint64_t kLinkLocalPrefix = 0xfe80ULL << 48;
constexpr uint32_t kFirstNetdevIndex = 100;  // above the tunnels that a kernel makes by itself

IpAddress from_halves(uint64_t prefix, uint64_t interface) {
  return as_ip({.global = {.subnet_prefix = htobe64(prefix), .interface_id = htobe64(interface)}});
}

IpAddress from_ipv4(uint32_t address) { return from_halves(0, 0xffffULL << 32 | address); }

uint64_t port_guid(const Fabric& fabric, PortId port) {
  return node_guid(fabric, port.device) + port.number;
}

uint8_t bit_of(GidType type) { return 1U << static_cast<unsigned>(type); }

std::span<PortAddress> known_addresses(PortRecord& port) {
  return std::span(port.addresses)
      .first(std::min<size_t>(port.address_count, port.addresses.size()));
}

// Null if there is no room.
PortAddress* append(PortRecord& port, const InterfaceAddress& address, uint8_t gid_types) {
  if (port.address_count >= port.addresses.size()) return nullptr;
  PortAddress& added = port.addresses[port.address_count];
  added.address = address;
  added.gid_types = gid_types;
  ++port.address_count;
  return &added;
}

void put(GidEntry& entry, const IpAddress& ip, GidType type) {
  entry.gid = as_gid(ip);
  entry.type = type;
}

// Linux keeps a removed GID's entry while a QP refers to it, so an address that comes back gets
// another index. Here it always does: the next that is free.
void make_present(const Fabric& fabric, PortId port, PortAddress& address) {
  const uint32_t length = gid_table_length(fabric.device(port.device));
  auto& table = fabric.port(port).gids;
  for (const GidType type : {GidType::v1, GidType::v2}) {
    for (uint32_t tries = 0; tries < length && (address.gid_types & bit_of(type)) != 0; ++tries) {
      GidEntry& entry = table[address.next_gid_index % length];
      address.next_gid_index = static_cast<uint8_t>(address.next_gid_index % length + 1);
      if (entry.type != GidType::none) continue;
      put(entry, address.address.ip, type);
      break;
    }
  }
  address.is_present = true;
}

// What a further address of the device gets.
uint8_t usual_gid_types(const Fabric& fabric, const DeviceConfig& device) {
  if (!device.is_roce()) return 0;
  if (!fabric.is_cluster()) return bit_of(GidType::v2);
  uint8_t types = 0;
  for (const GidSlot slot : device.gid_slots()) {
    if (slot != GidSlot::empty) types |= bit_of(is_v1(slot) ? GidType::v1 : GidType::v2);
  }
  return types;
}

// `addresses` fill the slots of their families, and the rest follow those.
void fill(const Fabric& fabric, PortId port, std::span<const InterfaceAddress> addresses) {
  const DeviceConfig& device = fabric.device(port.device);
  PortRecord& record = fabric.port(port);
  record.address_count = 0;
  for (GidEntry& entry : record.gids) entry.type = GidType::none;
  if (!device.is_roce()) {
    // That of iWARP is the port's MAC address. InfiniBand rails that are apart are subnets.
    const uint64_t guid = port_guid(fabric, port);
    const uint32_t subnet = fabric.config().rails_are_routed ? 0 : rail_of(fabric, port);
    put(record.gids[0],
        device.is_iwarp() ? from_halves(uint64_t{2} << 56 | (guid << 24) >> 8, 0)
                          : from_halves(kLinkLocalPrefix + subnet, guid),
        GidType::v1);
  }
  for (const InterfaceAddress& address : addresses) append(record, address, 0);
  const std::span<PortAddress> known = known_addresses(record);
  const auto slots = device.is_roce() ? device.gid_slots() : std::span<const GidSlot>();
  for (size_t index = 0; index < slots.size(); ++index) {
    const GidSlot slot = slots[index];
    const GidType type = is_v1(slot) ? GidType::v1 : GidType::v2;
    const auto own = std::ranges::find_if(known, [&](const PortAddress& each) {
      return is_ipv4(each.address.ip) ? holds_ipv4(slot) : holds_ipv6(slot);
    });
    if (slot == GidSlot::link_local || slot == GidSlot::link_local_v1) {
      put(record.gids[index], link_local_address(fabric, port).ip, type);
    } else if (own != known.end()) {
      put(record.gids[index], own->address.ip, type);
      own->gid_types |= bit_of(type);
      own->next_gid_index = static_cast<uint8_t>(index + 1);
      own->is_present = true;
    }
  }
  for (PortAddress& address : known) {
    if (address.gid_types != 0) continue;
    address.gid_types = usual_gid_types(fabric, device);
    address.next_gid_index = static_cast<uint8_t>(slots.size());
    make_present(fabric, port, address);
  }
}

// No address that we make up may lead a program's sockets off the machine. `place` counts the ports
// of a rail from 1.
std::vector<InterfaceAddress> first_addresses(const Fabric& fabric, PortId port, uint32_t place) {
  const DeviceConfig& device = fabric.device(port.device);
  const auto given = std::span(device.addresses).first(port.number == 1 ? device.address_count : 0);
  std::vector<InterfaceAddress> all(given.begin(), given.end());
  if (fabric.has_wire()) return all;
  const bool wants_ipv4 =
      device.is_roce() ? std::ranges::any_of(device.gid_slots(), holds_ipv4) : fabric.is_cluster();
  const auto chance = static_cast<uint32_t>(fabric.header().identity >> 16);
  const uint32_t rail = rail_of(fabric, port);
  const auto lead_with = [&](const IpAddress& ip) { all.insert(all.begin(), {ip}); };
  if (fabric.is_cluster() && fabric.config().network == HostNetwork::own) return {};
  if (!fabric.has_namespaces()) {
    if (!wants_ipv4) return all;
    lead_with(
        from_ipv4(127U << 24 |
                  (fabric.is_cluster() ? (1 + chance % 254) << 16 | rail << 8 | place
                                       : (0x100 + chance % 0xfe00) << 8 | (index_of(port) + 1))));
    return all;
  }
  const auto lacks = [&](bool ipv4) {
    return std::ranges::none_of(given, [=](const auto& own) { return is_ipv4(own.ip) == ipv4; });
  };
  if (device.is_roce() && std::ranges::any_of(device.gid_slots(), holds_ipv6) && lacks(false)) {
    all.push_back({from_halves(0xfd00000100000000 | rail, place)});
  }
  if (wants_ipv4 && lacks(true)) lead_with(from_ipv4(10U << 24 | 1U << 16 | rail << 8 | place));
  return all;
}

class Change {
 public:
  explicit Change(Fabric& fabric)
      : fabric_(fabric), lock_(fabric.shared_folder().open(kLock, O_RDWR | O_CREAT), kLock) {}
  Change(const Change&) = delete;
  Change& operator=(const Change&) = delete;
  ~Change() { fabric_.announce_topology(); }

 private:
  static constexpr std::string_view kLock = "addresses.lock";

  Fabric& fabric_;
  os::FileLock lock_;
};

}  // namespace

void set_up_ports(Fabric& fabric) {
  std::array<uint32_t, kMaxRails + kMaxPorts> places{};
  std::array<uint32_t, kMaxHosts> netdevs{};
  fabric.for_each_port([&](PortId port) {
    const DeviceConfig& device = fabric.device(port.device);
    PortRecord& record = fabric.port(port);
    record.speed = device.link.speed;
    record.width = device.link.width;
    record.rate = device.link.rate;
    if (device.link.rate != 0 || device.link.delay != Duration{}) fabric.header().has_links = true;
    // RoCE programs look their interface up, so there must be one.
    const uint32_t number = netdevs[device.placement.host]++;
    const char* const kind = device.link_layer == LinkLayer::ethernet ? "eth" : "ib";
    record.netdev = std::string_view(fabric.has_namespaces() ? concat(kind, number) : "lo");
    record.netdev_index = fabric.has_namespaces() ? kFirstNetdevIndex + number : 1;
    if (fabric.has_wire()) {
      record.netdev = fabric.config().wire.interface;
      record.netdev_index = fabric.config().wire.index;
    }
    fill(fabric, port, first_addresses(fabric, port, ++places[rail_of(fabric, port)]));
  });
}

void take_interface(Fabric& fabric, PortId port, std::string_view netdev, uint32_t index,
                    std::vector<InterfaceAddress> addresses) {
  PortRecord& record = fabric.port(port);
  addresses.resize(std::min(addresses.size(), record.addresses.size()));
  if (record.netdev.view() == netdev && addresses_of(fabric, port) == addresses) return;
  const Change change(fabric);
  record.netdev = netdev;
  record.netdev_index = index;
  fill(fabric, port, addresses);
}

std::vector<InterfaceAddress> addresses_of(const Fabric& fabric, PortId port) {
  std::vector<InterfaceAddress> present;
  for (const PortAddress& known : known_addresses(fabric.port(port))) {
    if (known.is_present) present.push_back(known.address);
  }
  return present;
}

InterfaceAddress link_local_address(const Fabric& fabric, PortId port) {
  if (fabric.has_wire()) return {fabric.config().wire.link_local};
  return {from_halves(kLinkLocalPrefix, port_guid(fabric, port))};
}

std::optional<PortId> port_with_address(const Fabric& fabric, const IpAddress& ip) {
  return fabric.find_port([&](PortId port) {
    return std::ranges::any_of(known_addresses(fabric.port(port)), [&](const PortAddress& known) {
      return known.is_present && known.address.ip == ip;
    });
  });
}

bool remove_addresses(Fabric& fabric, PortId port, const std::optional<InterfaceAddress>& only,
                      uint32_t rule) {
  const Change change(fabric);
  bool has_changed = false;
  for (PortAddress& known : known_addresses(fabric.port(port))) {
    if ((only && only->ip != known.address.ip) || !known.is_present.exchange(false)) continue;
    known.removed_by = rule;
    for (GidEntry& entry : fabric.port(port).gids) {
      if (as_ip(entry.gid) == known.address.ip) entry.type = GidType::none;
    }
    has_changed = true;
  }
  return has_changed;
}

bool restore_addresses(Fabric& fabric, PortId port, std::optional<uint32_t> removed_by) {
  const Change change(fabric);
  bool has_changed = false;
  for (PortAddress& known : known_addresses(fabric.port(port))) {
    if (known.is_present || removed_by.value_or(known.removed_by) != known.removed_by ||
        port_with_address(fabric, known.address.ip)) {
      continue;
    }
    make_present(fabric, port, known);
    has_changed = true;
  }
  return has_changed;
}

bool add_address(Fabric& fabric, PortId port, const InterfaceAddress& address) {
  const Change change(fabric);
  if (port_with_address(fabric, address.ip)) return false;
  PortRecord& record = fabric.port(port);
  const std::span<PortAddress> known = known_addresses(record);
  const auto same =
      std::ranges::find(known, address.ip, [](auto& each) { return each.address.ip; });
  PortAddress* const added =
      same != known.end()
          ? &*same
          : append(record, address, usual_gid_types(fabric, fabric.device(port.device)));
  if (added == nullptr) return false;
  if (same == known.end() && !known.empty()) added->next_gid_index = known.back().next_gid_index;
  make_present(fabric, port, *added);
  return true;
}

}  // namespace sv::sim
