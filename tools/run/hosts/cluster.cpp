#include "tools/run/hosts/cluster.h"

#include <filesystem>
#include <fstream>

#include "sim/fabric/addresses.h"
#include "sim/fabric/host_files.h"
#include "sim/fabric/hosts.h"
#include "sim/fabric/interfaces.h"
#include "sim/fabric/routes.h"
#include "sim/os/text.h"
#include "sim/sysfs/tree.h"
#include "tools/cli/error.h"
#include "tools/cli/installation.h"
#include "tools/run/fabrics/own_umask.h"
#include "tools/run/hosts/namespaces.h"
#include "tools/trace/fields/vocabulary.h"

namespace sv::tools {
namespace {

namespace fs = std::filesystem;
using sim::concat;
using sim::HostNetwork;

constexpr const char* kHostFile = "/hostfile";

// The trace's own addresses have been compared already, but not with those that are made up.
void check_addresses(const sim::Fabric& fabric) {
  fabric.for_each_port([&](sim::PortId port) {
    const sim::DeviceConfig& device = fabric.device(port.device);
    if (fabric.config().network == HostNetwork::loopback && device.is_roce() &&
        std::ranges::any_of(device.gid_slots(), sim::holds_ipv6) &&
        std::ranges::all_of(addresses_of(fabric, port),
                            [](auto& each) { return sim::is_ipv4(each.ip); })) {
      throw Error(describe(fabric, port) +
                  " needs an IPv6 address of the trace's: without namespaces, one that we made up "
                  "could lead off this machine");
    }
    if (device.address_count == 0) return;
    fabric.for_each_port([&](sim::PortId other) {
      for (const sim::InterfaceAddress& address : addresses_of(fabric, other)) {
        if (other == port || std::ranges::count(addresses_of(fabric, port), address.ip,
                                                &sim::InterfaceAddress::ip) == 0)
          continue;
        throw Error(concat("the address ", sim::describe(address.ip), " is used twice: by ",
                           describe(fabric, port), " and by ", describe(fabric, other)));
      }
    });
  });
}

std::unique_ptr<sim::Fabric> create_as(const std::string& folder, sim::FabricConfig config,
                                       HostNetwork network) {
  config.network = network;
  auto fabric = sim::Fabric::create(folder, config);
  check_addresses(*fabric);
  fs::create_symlink(executable_path(), concat(folder, "/", kLauncherName));
  for (uint32_t host = 0; host < config.hosts.size() && network != HostNetwork::own; ++host)
    publish_host(*fabric, host);
  return fabric;
}

}  // namespace

std::unique_ptr<sim::Fabric> create_cluster(const std::string& folder,
                                            const sim::FabricConfig& config) {
  if (config.network == HostNetwork::loopback || config.network == HostNetwork::own) {
    return create_as(folder, config, config.network);
  }
  auto fabric = create_as(folder, config, HostNetwork::namespaces);
  try {
    start_keeper(*fabric);
    return fabric;
  } catch (const Error& error) {
    if (config.network == HostNetwork::namespaces)
      throw Error(concat("the hosts cannot have namespaces here: ", error.what()));
  }
  fabric.reset();
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) fs::remove_all(entry);
  return create_as(folder, config, HostNetwork::loopback);
}

uint32_t host_named(const sim::Fabric& fabric, const std::string& name) {
  if (!fabric.is_cluster())
    throw Error("there is no host " + json::in_quotes(name) +
                ": this fabric was made without --hosts");
  if (const auto host = fabric.find_host(name); host && !name.empty()) return *host;
  std::vector<std::string_view> names;
  for (uint32_t host = 0; host < fabric.config().hosts.size(); ++host) {
    if (!fabric.host_name(host).empty()) names.push_back(fabric.host_name(host));
  }
  // Launchers resolve a name first, and may pass on its address.
  const auto port = fabric.find_port([&](sim::PortId each) {
    return std::ranges::any_of(addresses_of(fabric, each),
                               [&](auto& own) { return sim::describe(own.ip) == name; });
  });
  if (!port) throw Error(unknown("host", name, names));
  return fabric.host_of(port->device);
}

std::string address_of_host(const sim::Fabric& fabric, uint32_t host) {
  const auto port = fabric.find_port([&](sim::PortId each) {
    return fabric.host_of(each.device) == host && !addresses_of(fabric, each).empty();
  });
  return port ? sim::describe(addresses_of(fabric, *port)[0].ip) : "127.0.0.1";
}

void publish_host(const sim::Fabric& fabric, uint32_t host) {
  const std::string folder = sim::host_folder(fabric, host);
  if (fs::create_directory(folder))
    std::ofstream(fabric.folder() + kHostFile, std::ios::app) << fabric.host_name(host) << '\n';
  const std::string link = concat(folder, sim::kAddressLink);
  fs::remove(link);
  fs::create_symlink(address_of_host(fabric, host), link);
}

std::vector<Setting> prepare_host(sim::Fabric& fabric, uint32_t host) {
  if (!fabric.is_cluster()) return {};
  const OwnUmask own_umask;
  sim::sysfs::write_tree(fabric, host);
  // A launcher may pass one host's environment to another, so none of it can lead to a sysfs.
  return {{sim::kHostVariable, std::string(fabric.host_name(host))},
          {"SYSFS_PATH", "/sys"},
          {kHostFileVariable, fabric.folder() + kHostFile},
          {kLauncherVariable, concat(fabric.folder(), "/", kLauncherName)}};
}

std::vector<std::string> on_host(const sim::Fabric& fabric, uint32_t host,
                                 std::vector<std::string> command) {
  if (fabric.is_cluster()) {
    command.insert(command.begin(),
                   {executable_path(), "on", std::string(fabric.host_name(host)), "--"});
  }
  return command;
}

}  // namespace sv::tools
