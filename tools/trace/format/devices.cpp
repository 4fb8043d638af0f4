// The devices of a trace, and the profiles that they start from.
#include "tools/trace/format/devices.h"

#include <arpa/inet.h>

#include <algorithm>

#include "tools/trace/fields/slots.h"
#include "tools/trace/files.h"
#include "tools/trace/format/settings.h"

namespace sv::tools {
namespace {

using json::Node;
using sim::DeviceConfig;
using sim::IpAddress;

constexpr IpAddress kMappedPrefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xFF, 0xFF};
constexpr size_t kMappedPrefixSize = 12;

bool is_mapped(const IpAddress& address) {
  return std::equal(address.begin(), address.begin() + kMappedPrefixSize, kMappedPrefix.begin());
}

IpAddress read_address(const Node& node) {
  IpAddress address = kMappedPrefix;
  if (inet_pton(AF_INET, node.text.c_str(), &address[kMappedPrefixSize]) != 1 &&
      inet_pton(AF_INET6, node.text.c_str(), address.data()) != 1) {
    node.reject("expected an IPv4 or IPv6 address with no prefix length, not " + node.shown());
  }
  const uint8_t first = address[is_mapped(address) ? kMappedPrefixSize : 0];
  const bool unicast =
      is_mapped(address) ? first > 0 && first < 224 : first != 0xFF && address != IpAddress{};
  if (!unicast) node.reject(node.shown() + " is not a unicast address");
  return address;
}

Node write_address(const IpAddress& address) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  const bool mapped = is_mapped(address);
  inet_ntop(mapped ? AF_INET : AF_INET6, &address[mapped ? kMappedPrefixSize : 0], text.data(),
            text.size());
  return Node::string(text.data());
}

Slot addresses_slot(DeviceConfig& device) {
  const auto at = [&device](size_t index) {
    IpAddress& address = device.addresses.at(index);
    return Slot{[&address](const Node& node) { address = read_address(node); },
                [&address] { return write_address(address); },
                [](Definitions&) { return of_type("string"); }};
  };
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
         } +
         settings_fields(device);
}

std::string usual_name(size_t index) { return "shadow" + std::to_string(index); }

void check_unique(const Node& node, const sim::FabricConfig& config, size_t index) {
  const DeviceConfig& device = config.devices[index];
  for (size_t other = 0; other < index; ++other) {
    const DeviceConfig& earlier = config.devices[other];
    if (earlier.name == device.name) {
      node.reject("two devices are named " + json::in_quotes(device.name.view()));
    }
    const auto* end = device.addresses.begin() + device.address_count;
    const auto* shared =
        std::find_first_of(device.addresses.begin(), end, earlier.addresses.begin(),
                           earlier.addresses.begin() + earlier.address_count);
    if (shared != end) node.reject("two devices have the address " + write_address(*shared).text);
  }
}

DeviceConfig starting_point(const Node& node, const ProfileChoice& choice) {
  const json::Member* named = node.find("profile");
  // Even a profile that a flag replaces must exist.
  const DeviceConfig own = named != nullptr ? load_profile(named->value, choice.folder).device
                                            : load_profile(choice.usual).device;
  return choice.forced ? load_profile(*choice.forced).device : own;
}

void read_device(const Node& node, DeviceConfig& device, size_t index,
                 const ProfileChoice& choice) {
  device = starting_point(node, choice);
  device.name = std::string_view(usual_name(index));
  if (node.is(Node::Kind::string)) return name_slot(device).read(node);
  std::string profile;
  read_object(node, device_fields(device, profile), "a device");
  check_settings(node, device);
}

Node write_device(DeviceConfig& device, size_t index) {
  // A profile from a file is written out setting by setting, so that the trace stands alone.
  const bool known = is_shipped_profile(device.profile.view());
  std::string usual = "default";
  std::string profile = known ? std::string(device.profile.view()) : usual;
  DeviceConfig defaults = load_profile(profile).device;
  defaults.name = std::string_view(usual_name(index));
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

Slot devices_slot(sim::FabricConfig& config, const ProfileChoice& choice) {
  const auto at = [&config, &choice](size_t index) {
    DeviceConfig& device = config.devices.at(index);
    return Slot{
        [&, index](const Node& node) {
          read_device(node, device, index, choice);
          check_unique(node, config, index);
        },
        [&device, index] { return write_device(device, index); },
        [&device](Definitions& parts) {
          std::string profile;
          return any_of({object_schema(device_fields(device, profile), parts), of_type("string")});
        }};
  };
  Slot slot = slot::list({[&config](size_t size) { config.device_count = size; },
                          [&config] { return config.device_count; }, at},
                         sim::kMaxDevices, "devices");
  slot.read = [&config, read = slot.read](const Node& node) {
    read(node);
    if (config.device_count == 0) node.reject("a fabric needs at least one device");
  };
  return slot;
}

}  // namespace sv::tools
