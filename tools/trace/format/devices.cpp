// The devices of a trace, and the profiles that they start from.
#include "tools/trace/format/devices.h"

#include <fnmatch.h>

#include <algorithm>
#include <sstream>

#include "sim/fabric/addresses.h"
#include "tools/trace/fields/slots.h"
#include "tools/trace/files.h"
#include "tools/trace/format/addresses.h"
#include "tools/trace/format/settings.h"

namespace sv::tools {
namespace {

using json::Node;
using sim::DeviceConfig;

Slot pci_slot(DeviceConfig& device) {
  Slot slot = slot::text(device.placement.pci);
  slot.read = [read = slot.read](const Node& node) {
    read(node);
    std::istringstream path(node.text + "/");
    for (std::string address; std::getline(path, address, '/');) {
      if (fnmatch("[0-9a-f][0-9a-f][0-9a-f][0-9a-f]:[0-9a-f][0-9a-f]:[01][0-9a-f].[0-7]",
                  address.c_str(), 0) == 0)
        continue;
      node.reject(json::in_quotes(address) +
                  " is not a PCI address in lower case, such as 0000:3b:00.0");
    }
  };
  return slot;
}

Slot addresses_slot(DeviceConfig& device) {
  const auto at = [&device](size_t index) { return address_slot(device.addresses.at(index)); };
  return slot::list({[&device](size_t size) { device.address_count = size; },
                     [&device] { return device.address_count; }, at},
                    sim::kMaxAddresses, "addresses");
}

// The kernel's rule, since the name becomes a folder of sysfs.
Slot name_slot(DeviceConfig& device) {
  Slot slot = slot::text(device.name);
  slot.read = [read = slot.read](const Node& node) {
    read(node);
    const auto forbidden = [](unsigned char letter) {
      return letter <= ' ' || letter == 0x7F || letter == '/' || letter == '%';
    };
    const std::string& name = node.text;
    if (name.empty() || name.front() == '.' || std::any_of(name.begin(), name.end(), forbidden)) {
      node.reject(node.shown() + " cannot name a device: it must not be empty, start with a dot, " +
                  "or hold a space, a control character, '/' or '%'");
    }
  };
  return slot;
}

Fields device_fields(DeviceConfig& device, std::string& profile) {
  return Fields{
             {"name", name_slot(device), "What programs see: shadow0, shadow1 and so on."},
             {"profile", slot::text(profile), "A shipped profile, or the path of one."},
             {"addresses", addresses_slot(device), "IP addresses that lead to this device."},
             {"rail", slot::whole(device.placement.rail, 0, sim::kMaxRails - 1),
              "In a cluster: the rail of its first port, from 0."},
             {"pci", pci_slot(device),
              "In a cluster: its PCI address, after those of its bridges, with slashes between."},
             {"numa_node", slot::whole(device.placement.numa_node, 0, 1023),
              "In a cluster: the NUMA node that it is near."},
         } +
         settings_fields(device);
}

std::string usual_name(size_t index) { return "shadow" + std::to_string(index); }

// Each port of a host is on a rail of its own.
uint32_t usual_rail(const sim::FabricConfig& config, size_t index) {
  return index == 0 ? 0
                    : config.devices[index - 1].placement.rail + config.devices[index - 1].ports;
}

std::string_view own_pci_address(const DeviceConfig& device) {
  const std::string_view path = device.placement.pci.view();
  return path.substr(path.rfind('/') + 1);
}

void check_unique(const Node& node, const sim::FabricConfig& config, size_t index) {
  const DeviceConfig& device = config.devices[index];
  for (size_t other = 0; other < index; ++other) {
    const DeviceConfig& earlier = config.devices[other];
    if (earlier.name == device.name) {
      node.reject("two devices are named " + json::in_quotes(device.name.view()));
    }
    if (const auto shared = shared_address(device, earlier)) {
      node.reject("two devices have the address " + sim::describe(*shared));
    }
    if (!device.placement.pci.empty() && own_pci_address(device) == own_pci_address(earlier)) {
      node.reject("two devices have the PCI address " + std::string(own_pci_address(device)));
    }
  }
}

DeviceConfig starting_point(const Node& node, const ProfileChoice& choice) {
  const json::Member* named = node.find("profile");
  // Even a profile that a flag replaces must exist.
  const DeviceConfig own = named != nullptr ? load_profile(named->value, choice.folder).device
                                            : load_profile(choice.usual).device;
  return choice.forced ? load_profile(*choice.forced).device : own;
}

void read_device(const Node& node, sim::FabricConfig& config, size_t index,
                 const ProfileChoice& choice) {
  DeviceConfig& device = config.devices.at(index) = starting_point(node, choice);
  device.placement.rail = usual_rail(config, index);
  device.name = std::string_view(usual_name(index));
  if (node.is(Node::Kind::string)) return name_slot(device).read(node);
  std::string profile;
  read_object(node, device_fields(device, profile), "a device");
  check_settings(node, device);
}

Node write_device(sim::FabricConfig& config, size_t index) {
  DeviceConfig& device = config.devices.at(index);
  // A profile from a file is written out setting by setting, so that the trace stands alone.
  const bool known = is_shipped_profile(device.profile.view());
  std::string usual = "default";
  std::string profile = known ? std::string(device.profile.view()) : usual;
  DeviceConfig defaults = load_profile(profile).device;
  defaults.name = std::string_view(usual_name(index));
  defaults.placement.rail = usual_rail(config, index);
  return write_changes(device_fields(device, profile), device_fields(defaults, usual));
}

}  // namespace

Profile load_profile(const std::string& path_or_name) {
  Profile profile;
  if (path_or_name == "default") return profile;  // so that a plain run reads no file

  const Document document = find_profile(path_or_name);
  const Fields fields =
      Fields{{"version", slot::version(), "It is 1.", Need::required},
             {"description", slot::text(profile.description), "What it is like."}} +
      settings_fields(profile.device);
  read_document(document.text, document.source, [&](const Node& root) {
    read_object(root, fields, "a profile");
    check_settings(root, profile.device);
  });
  profile.device.profile = std::string_view(std::filesystem::path(document.source).stem().string());
  return profile;
}

Profile load_profile(const Node& name, const std::string& folder) {
  if (!name.is(Node::Kind::string)) name.reject("expected a profile's name, not " + name.shown());
  try {
    return load_profile(profile_beside(name.text, folder));
  } catch (const TraceError& error) {
    name.reject(error.what());
  }
}

std::string profile_beside(const std::string& name, const std::string& folder) {
  const bool is_path = name.find('/') != std::string::npos || name.ends_with(".json");
  return is_path ? (std::filesystem::path(folder) / name).string() : name;
}

std::optional<sim::IpAddress> shared_address(const DeviceConfig& one, const DeviceConfig& other) {
  const auto own = std::span(one.addresses).first(one.address_count);
  const auto ip = &sim::InterfaceAddress::ip;
  const auto found = std::ranges::find_first_of(
      own, std::span(other.addresses).first(other.address_count), {}, ip, ip);
  return found != own.end() ? std::optional(found->ip) : std::nullopt;
}

Slot devices_slot(sim::FabricConfig& config, const ProfileChoice& choice) {
  const auto at = [&config, &choice](size_t index) {
    DeviceConfig& device = config.devices.at(index);
    return Slot{
        [&, index](const Node& node) {
          read_device(node, config, index, choice);
          check_unique(node, config, index);
        },
        [&config, index] { return write_device(config, index); },
        [&device](Definitions& parts) {
          std::string profile;
          return any_of({object_schema(device_fields(device, profile), parts), of_type("string")});
        }};
  };
  Slot slot = slot::list({[&config](size_t size) { config.devices.assign(size, {}); },
                          [&config] { return config.device_count(); }, at},
                         sim::kMaxHostDevices, "devices");
  slot.read = [&config, read = slot.read](const Node& node) {
    read(node);
    if (config.device_count() == 0) node.reject("a fabric needs at least one device");
  };
  return slot;
}

}  // namespace sv::tools
