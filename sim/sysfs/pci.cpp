#include "sim/sysfs/pci.h"

#include <linux/pci_regs.h>
#include <unistd.h>

#include <sstream>

#include "sim/fabric/addresses.h"
#include "sim/os/system.h"
#include "sim/os/text.h"

namespace sv::sim::sysfs {
namespace {

constexpr uint32_t kBridgeClass = 0x060400;
constexpr uint32_t kEthernetClass = 0x020000;
constexpr uint32_t kInfinibandClass = 0x020700;
constexpr size_t kBusEnd = 7;  // of "DDDD:BB"

std::vector<std::string> addresses_in(const Fabric& fabric, uint32_t device) {
  const std::string domain = hex_digits(kVendorId % 0x10000, 4);
  const std::string number = hex_digits(fabric.slot_of(device) + 1, 2);
  const std::string_view given = fabric.device(device).placement.pci.view();
  if (given.empty())
    return {concat(domain, ":00:", number, ".0"), concat(domain, ":", number, ":00.0")};
  std::vector<std::string> addresses;
  std::istringstream path{std::string(given)};
  for (std::string address; std::getline(path, address, '/');) addresses.push_back(address);
  return addresses;
}

uint8_t bus_of(const std::string& address) {
  return static_cast<uint8_t>(std::stoul(address.substr(kBusEnd - 2, 2), nullptr, 16));
}

std::string mask_of_all(long processors) {
  std::string mask;
  for (; processors > 32; processors -= 32) mask += ",ffffffff";
  return hex_digits((uint64_t{1} << processors) - 1, 1) + mask;
}

// A bridge's says which buses lie behind it.
std::string configuration_of(const Fabric& fabric, uint32_t host, const std::string& address,
                             uint32_t kind) {
  std::string bytes(PCI_STD_HEADER_SIZEOF, '\0');
  const auto put = [&](size_t offset, uint32_t value, size_t size) {
    for (size_t index = 0; index < size; ++index)
      bytes[offset + index] = static_cast<char>(value >> 8 * index);
  };
  put(PCI_VENDOR_ID, kVendorId, 2);
  put(PCI_DEVICE_ID, kPartId, 2);
  put(PCI_CLASS_PROG, kind, 3);
  if (kind != kBridgeClass) return bytes;
  uint8_t first = UINT8_MAX;
  uint8_t last = 0;
  const HostConfig devices = fabric.host(host).config;
  for (uint32_t device = devices.first_device; devices.has(device); ++device) {
    const std::vector<std::string> path = addresses_in(fabric, device);
    const auto bridge = std::ranges::find(path, address);
    if (bridge == path.end()) continue;
    for (const std::string& below : std::span(bridge + 1, path.end())) {
      first = std::min(first, bus_of(below));
      last = std::max(last, bus_of(below));
    }
  }
  put(PCI_HEADER_TYPE, PCI_HEADER_TYPE_BRIDGE, 1);
  put(PCI_PRIMARY_BUS, bus_of(address) | first << 8 | last << 16, 3);
  return bytes;
}

}  // namespace

// A node that this machine lacks has all its processors.
Attributes locality_attributes(std::optional<uint32_t> numa_node) {
  const long processors = std::max(sysconf(_SC_NPROCESSORS_CONF), 1L);
  const auto of_node = [&](const char* name, const std::string& otherwise) {
    const auto text = numa_node
                          ? os::read_file(concat("/sys/devices/system/node/node", *numa_node, name))
                          : std::nullopt;
    return text && text->size() > 1 ? text->substr(0, text->size() - 1) : otherwise;
  };
  return {
      {"numa_node", numa_node ? concat(*numa_node) : "-1"},
      {"local_cpus", of_node("/cpumap", mask_of_all(processors))},
      {"local_cpulist", of_node("/cpulist", processors == 1 ? "0" : concat("0-", processors - 1))}};
}

std::string pci_folder_of(const Fabric& fabric, uint32_t device) {
  const std::vector<std::string> addresses = addresses_in(fabric, device);
  std::string folder = "/devices/pci" + addresses.at(0).substr(0, kBusEnd);
  for (const std::string& address : addresses) folder += "/" + address;
  return folder;
}

std::vector<PciFunction> pci_path_of(const Fabric& fabric, uint32_t index) {
  const DeviceConfig& device = fabric.device(index);
  const std::vector<std::string> addresses = addresses_in(fabric, index);
  std::vector<PciFunction> path;
  const std::string whole = pci_folder_of(fabric, index);
  for (const std::string& address : addresses) {
    const uint32_t kind = address != addresses.back()                ? kBridgeClass
                          : device.link_layer == LinkLayer::ethernet ? kEthernetClass
                                                                     : kInfinibandClass;
    Attributes all = locality_attributes(device.placement.numa_node);
    all.push_back({"class", "0x" + hex_digits(kind, 6)});
    all.push_back({"revision", "0x00"});
    // libpci ends the program if any function lacks these two.
    all.push_back({"irq", "0"});
    all.push_back({"resource", "0x0000000000000000 0x0000000000000000 0x0000000000000000"});
    for (const std::string start : {"", "subsystem_"}) {
      all.push_back({start + "vendor", "0x" + hex_digits(kVendorId % 0x10000, 4)});
      all.push_back({start + "device", "0x" + hex_digits(kPartId, 4)});
    }
    for (const std::string start : {"max", "current"}) {
      all.push_back({start + "_link_speed", "32.0 GT/s PCIe"});
      all.push_back({start + "_link_width", "16"});
    }
    path.push_back({address, whole.substr(0, whole.find(address) + address.size()), all,
                    configuration_of(fabric, device.placement.host, address, kind)});
  }
  return path;
}

}  // namespace sv::sim::sysfs
