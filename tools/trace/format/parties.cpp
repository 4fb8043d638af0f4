#include "tools/trace/format/parties.h"

#include <algorithm>

#include "tools/trace/fields/numbers.h"
#include "tools/trace/fields/slots.h"
#include "tools/trace/fields/words.h"

namespace sv::tools {
namespace {

using json::Node;
using sim::FabricConfig;
using DeviceSet = std::bitset<sim::kMaxDevices>;

// The ways to name devices: those of a host, those of one name on any host, and one alone.
enum class Naming : uint8_t { host, device, both };

std::string name_of(const FabricConfig& config, uint32_t index, Naming naming) {
  const sim::DeviceConfig& device = config.devices[index];
  std::string host(config.hosts.empty() ? "" : config.hosts[device.placement.host].name.view());
  if (naming == Naming::host) return host;
  return (naming == Naming::both ? host + "/" : "") + std::string(device.name.view());
}

DeviceSet named(const FabricConfig& config, const std::string& name, Naming naming) {
  DeviceSet found;
  for (uint32_t index = 0; index < config.device_count() && !name.empty(); ++index) {
    found[index] = name_of(config, index, naming) == name;
  }
  return found;
}

DeviceSet read_host(const Node& node, const FabricConfig& config) {
  if (config.hosts.empty())
    node.reject(R"(there is no host: the trace needs "hosts", or the run --hosts)");
  if (const DeviceSet found = named(config, node.text, Naming::host); found.any()) return found;
  std::vector<std::string_view> names;
  for (const sim::HostConfig& host : config.hosts) {
    if (!host.name.empty()) names.push_back(host.name.view());
  }
  node.reject(unknown("host", node.text, names));
}

DeviceSet read_device(const Node& node, const FabricConfig& config) {
  const size_t slash = node.text.find('/');
  DeviceSet of_host = ~DeviceSet();
  Node rest = node;
  if (slash != std::string::npos && !config.hosts.empty()) {
    rest.text = node.text.substr(0, slash);
    of_host = read_host(rest, config);
    rest.text = node.text.substr(slash + 1);
  }
  // An index, like a name, is of each host's own list.
  DeviceSet found;
  uint32_t index = 0;
  slot::device(index, config).read(rest);
  const std::string name = name_of(config, index, Naming::device);
  for (uint32_t each = 0; each < config.device_count(); ++each) {
    const uint32_t first =
        config.hosts.empty() ? 0 : config.hosts[config.devices[each].placement.host].first_device;
    found[each] = rest.text != name && looks_whole(rest)
                      ? each - first == index
                      : name_of(config, each, Naming::device) == name;
  }
  if ((found &= of_host).none()) node.reject("no host has the device " + node.shown());
  return found;
}

DeviceSet read_either(const Node& node, const FabricConfig& config) {
  const bool is_device = config.hosts.empty() || looks_whole(node) ||
                         node.text.find('/') != std::string::npos ||
                         named(config, node.text, Naming::device).any();
  return is_device ? read_device(node, config) : read_host(node, config);
}

// Null unless such names pick just these devices.
Node write_as(const DeviceSet& devices, const FabricConfig& config, Naming naming) {
  Node names = Node::list();
  DeviceSet covered;
  for (uint32_t index = 0; index < config.device_count(); ++index) {
    if (!devices[index] || covered[index]) continue;
    names.items.push_back(Node::string(name_of(config, index, naming)));
    covered |= named(config, names.items.back().text, naming);
  }
  if (covered != devices || devices.none()) return {};
  return names.items.size() > 1 ? names : names.items[0];
}

Node write_devices(const DeviceSet& devices, const FabricConfig& config) {
  if (!write_as(devices, config, Naming::host).is(Node::Kind::null)) return {};
  const Node plain = write_as(devices, config, Naming::device);
  return plain.is(Node::Kind::null) ? write_as(devices, config, Naming::both) : plain;
}

// It narrows what another key has picked.
Slot devices_slot(DeviceSet& devices, const FabricConfig& config,
                  DeviceSet (*read)(const Node&, const FabricConfig&),
                  std::function<Node()> write) {
  return {[&devices, &config, read](const Node& node) {
            DeviceSet picked;
            for (const Node* item : slot::items_of(node)) picked |= read(*item, config);
            if (picked.none())
              node.reject("an empty list matches nothing; leave the key out to match anything");
            devices = devices.none() ? picked : devices & picked;
            if (devices.none()) node.reject("that host has no such device");
          },
          std::move(write),
          [](Definitions&) {
            return slot::list_schema(any_of({of_type("string"), of_type("integer")}));
          }};
}

Fields place_fields(DeviceSet& devices, uint32_t& port, const FabricConfig& config) {
  return {
      {"device",
       devices_slot(devices, config, read_device, [&] { return write_devices(devices, config); }),
       "A device's name or its index from 0, or a list of them. HOST/NAME is one host's."},
      {"host",
       devices_slot(devices, config, read_host,
                    [&] { return write_as(devices, config, Naming::host); }),
       "A host's name, or a list of them."},
      {"port", slot::whole(port, 1, sim::kMaxPorts), "The port's number."}};
}

Slot object_or_names(const Fields& fields, std::string_view noun, DeviceSet& devices,
                     const FabricConfig& config) {
  const Slot whole = slot::object(fields, noun);
  const Slot names = devices_slot(devices, config, read_either, {});
  return {[=](const Node& node) { (node.is(Node::Kind::object) ? whole : names).read(node); },
          whole.write,
          [=](Definitions& parts) {
            return parts.refer(noun, [&] {
              return any_of({whole.schema(parts), names.schema(parts)});
            });
          }};
}

Slot process_slot(sim::Party& party) {
  const Slot order = slot::whole(party.process_order, 1);
  const Slot name = slot::text(party.process_name);
  return {[=](const Node& node) {
            if (looks_whole(node)) return order.read(node);
            name.read(node);
            if (node.text.empty() || node.text.find('/') != std::string::npos) {
              node.reject("expected a program's name without its folder, not " + node.shown());
            }
          },
          [=, &party] { return party.process_order ? order.write() : name.write(); },
          [=](Definitions& parts) {
            return any_of({order.schema(parts), name.schema(parts)});
          }};
}

}  // namespace

Fields party_fields(sim::Party& party, const FabricConfig& config) {
  return place_fields(party.devices, party.port, config) +
         Fields{
             {"peer",
              object_or_names(place_fields(party.peer_devices, party.peer_port, config), "a peer",
                              party.peer_devices, config),
              "The host, device or port at the other end of a connection."},
             {"process", process_slot(party),
              "A program's name, or its order of first use of the fabric, from 1."},
             {"rank", slot::whole(party.rank),
              "A process's rank under MPI, PMI, Slurm or torchrun."},
             {"qp", slot::whole(party.qp, 1), "A QP's order of creation in its process, from 1."},
             {"qp_since", slot::word(party.qp_since_arming, words::beginnings()),
              "Whether qp counts from the start of the process, or from the arming of the rule."},
         };
}

Slot side_slot(sim::Party& party, const FabricConfig& config) {
  return object_or_names(party_fields(party, config), "a side of a partition", party.devices,
                         config);
}

}  // namespace sv::tools
