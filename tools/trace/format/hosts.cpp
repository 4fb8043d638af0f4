#include "tools/trace/format/hosts.h"

#include <algorithm>
#include <map>

#include "sim/fabric/addresses.h"
#include "sim/os/text.h"
#include "tools/trace/fields/numbers.h"
#include "tools/trace/fields/slots.h"
#include "tools/trace/fields/words.h"

namespace sv::tools {
namespace {

using json::Node;
using sim::concat;
using Devices = std::vector<sim::DeviceConfig>;

std::string usual_host_name(size_t index) { return concat("node", index + 1); }

// A host has a FabricConfig of its own while it is read or written.
struct Host {
  std::string name;
  sim::FabricConfig own;
};

Fields host_fields(Host& host, const ProfileChoice& choice) {
  return {{"name", slot::text(host.name), "Its host name: node1, node2 and so on."},
          {"devices", devices_slot(host.own, choice), "Its devices, if they are not the trace's."}};
}

Host host_at(const sim::FabricConfig& config, size_t index) {
  if (config.hosts.empty()) return {"", {.devices = config.devices}};
  const auto& [name, first, count] = config.hosts[index];
  const auto devices = std::span(config.devices).subspan(first, count);
  Host host{std::string(name.view()), {.devices = {devices.begin(), devices.end()}}};
  for (sim::DeviceConfig& device : host.own.devices) device.placement.host = 0;
  return host;
}

// Whether a count says it all.
bool is_regular(const sim::FabricConfig& config) {
  for (size_t index = 0; index < config.hosts.size(); ++index) {
    const Host host = host_at(config, index);
    if (host.name != usual_host_name(index) || host.own.devices != host_at(config, 0).own.devices)
      return false;
  }
  return true;
}

// A mistake of a flag's has no place in the file.
[[noreturn]] void reject(const Node* node, const std::string& cause) {
  if (node != nullptr) node->reject(cause);
  throw TraceError(cause);
}

void check_new_host(const Node* node, const sim::FabricConfig& config, const Host& host) {
  if (const std::string fault = fault_in_host_name(host.name); !fault.empty()) reject(node, fault);
  if (std::ranges::count(config.hosts, host.name, [](auto& each) { return each.name.view(); }) !=
      0) {
    reject(node, "two hosts are named " + json::in_quotes(host.name));
  }
  if (config.devices.size() + host.own.devices.size() > sim::kMaxDevices) {
    reject(node, concat("a fabric can have ", sim::kMaxDevices, " devices at most"));
  }
  for (const sim::DeviceConfig& device : host.own.devices) {
    for (const sim::DeviceConfig& earlier : config.devices) {
      const auto shared = shared_address(device, earlier);
      if (!shared) continue;
      reject(node, concat("the address ", sim::describe(*shared), " is used twice: by ",
                          config.hosts[earlier.placement.host].name.view(), "/",
                          earlier.name.view(), " and by ", host.name, "/", device.name.view()));
    }
  }
}

void check_rails(const Node* node, const sim::FabricConfig& config) {
  std::map<uint32_t, uint32_t> ports;
  for (const sim::DeviceConfig& device : config.devices) {
    for (uint32_t rail = device.placement.rail; rail < device.placement.rail + device.ports;
         ++rail) {
      if (rail < sim::kMaxRails && ++ports[rail] <= sim::kMaxRailPorts) continue;
      reject(node, concat("there can be ", sim::kMaxRails, " rails, with ", sim::kMaxRailPorts,
                          " ports on each"));
    }
  }
}

Devices with_nics(const Node* node, const Devices& given, uint64_t count) {
  if (given.size() == count) return given;
  if (given.size() != 1) {
    reject(node,
           concat(count, " NICs are asked for, and the trace lists ", given.size(), " devices"));
  }
  Devices all(count, given[0]);
  for (uint32_t index = 1; index < count; ++index) {
    all[index].name = std::string_view(concat("shadow", index));
    all[index].address_count = 0;
    all[index].placement.rail += index * given[0].ports;
    all[index].placement.pci = {};
  }
  return all;
}

const Node* value_of(const Node& root, std::string_view key) {
  const json::Member* const member = root.find(key);
  return member != nullptr ? &member->value : nullptr;
}

}  // namespace

std::string fault_in_host_name(std::string_view name) {
  const auto is_allowed = [](unsigned char letter) {
    return (letter < 0x80 && std::isalnum(letter) != 0) || letter == '-' || letter == '_' ||
           letter == '.';
  };
  const bool is_sound =
      !name.empty() && name.size() <= decltype(sim::HostConfig::name)::kCapacity &&
      std::ranges::all_of(name, is_allowed) && name[0] != '-' &&
      name.find_first_not_of("0123456789.") != std::string::npos && name != "localhost";
  return is_sound ? ""
                  : json::in_quotes(name) +
                        " cannot name a host: it needs up to 63 letters, digits, '-', '_' and '.', "
                        "and must not be a number or localhost";
}

void add_host(sim::FabricConfig& config, std::string_view name, const Devices& devices) {
  config.hosts.push_back({name, config.device_count(), static_cast<uint32_t>(devices.size())});
  for (sim::DeviceConfig device : devices) {
    device.placement.host = config.hosts.size() - 1;
    config.devices.push_back(device);
  }
}

void read_cluster(const Node& root, sim::FabricConfig& config, const ProfileChoice& choice,
                  const TraceOverrides& overrides) {
  const Node* const devices = value_of(root, "devices");
  const Node* const hosts = value_of(root, "hosts");
  const Node* const nics = overrides.nics ? nullptr : value_of(root, "nics");
  read_object(devices != nullptr ? Node::object().add("devices", *devices)
                                 : Node::object().add("devices", Node::object()),
              {{"devices", devices_slot(config, choice)}}, "a trace");
  if (nics != nullptr || overrides.nics) {
    config.devices = with_nics(
        nics, config.devices,
        nics != nullptr ? read_whole(*nics, 1, sim::kMaxHostDevices) : overrides.nics.value_or(1));
  }
  if (hosts == nullptr && !overrides.hosts) {
    if (const Node* const idle = value_of(root, "rails")) idle->reject(R"("rails" needs "hosts")");
    return;
  }
  const bool is_list = hosts != nullptr && !(hosts->is_scalar() && looks_whole(*hosts));
  const std::vector<const Node*> items =
      is_list ? slot::items_of(*hosts) : std::vector<const Node*>();
  const size_t count = is_list           ? items.size()
                       : overrides.hosts ? *overrides.hosts
                                         : read_whole(*hosts, 1, sim::kMaxHosts);
  if (count == 0 || count > sim::kMaxHosts)
    reject(hosts, concat("there must be from 1 to ", sim::kMaxHosts, " hosts"));
  if (overrides.hosts.value_or(count) != count) {
    reject(hosts, concat("the trace lists ", sim::counted(count, "host"),
                         ", and --hosts asks for another number"));
  }
  const Devices usual = std::exchange(config.devices, {});
  for (size_t index = 0; index < count; ++index) {
    Host host{usual_host_name(index), {.devices = usual}};
    const Node* const node = is_list ? items[index] : hosts;
    if (is_list && node->is(Node::Kind::string)) host.name = node->text;
    if (is_list && !node->is(Node::Kind::string))
      read_object(*node, host_fields(host, choice), "a host");
    check_new_host(node, config, host);
    add_host(config, host.name, host.own.devices);
  }
  check_rails(hosts, config);
}

Fields cluster_fields(sim::FabricConfig& config, const ProfileChoice& choice) {
  const auto is_read = [](const Node&) {};
  const auto write_devices = [&] {
    Host first = host_at(config, 0);
    return is_regular(config) ? devices_slot(first.own, choice).write() : Node{};
  };
  const auto write_hosts = [&] {
    if (is_regular(config))
      return config.hosts.empty() ? Node{} : Node::integer(config.hosts.size());
    Node list = Node::list();
    for (size_t index = 0; index < config.hosts.size(); ++index) {
      Host host = host_at(config, index);
      list.items.push_back(write_object(host_fields(host, choice)));
    }
    return list;
  };
  const auto hosts_schema = [&](Definitions& parts) {
    Host host;
    uint32_t count = 0;
    return any_of({slot::whole(count, 1, sim::kMaxHosts).schema(parts),
                   slot::list_schema(any_of(
                       {object_schema(host_fields(host, choice), parts), of_type("string")}))});
  };
  const auto nics_schema = [](Definitions& parts) {
    uint32_t count = 0;
    return slot::whole(count, 1, sim::kMaxHostDevices).schema(parts);
  };
  return {
      {"devices",
       {is_read, write_devices, devices_slot(config, choice).schema},
       "The devices of the fabric, or of each host."},
      {"nics", {is_read, [] { return Node{}; }, nics_schema}, "How many devices each host has."},
      {"hosts",
       {is_read, write_hosts, hosts_schema},
       "How many hosts there are, or a list of them."},
      {"rails", slot::word(config.rails_are_routed, words::rail_wirings()),
       "Whether one rail can reach another."},
      {"network", slot::word(config.network, words::host_networks()),
       "What a host is to sockets."}};
}

}  // namespace sv::tools
