#include "tools/run/hosts/containers.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <filesystem>

#include "sim/fabric/addresses.h"
#include "sim/fabric/interfaces.h"
#include "sim/fabric/routes.h"
#include "sim/os/text.h"
#include "tools/cli/error.h"
#include "tools/run/hosts/cluster.h"
#include "tools/run/interfaces.h"
#include "tools/trace/trace.h"

namespace sv::tools {
namespace {

namespace fs = std::filesystem;
using sim::concat;
using sim::InterfaceAddress;

constexpr uint32_t kContainers = 32;

}  // namespace

sim::FabricConfig with_room_for_containers(sim::FabricConfig config) {
  const std::vector<sim::DeviceConfig> each = std::exchange(config.devices, {});
  for (uint32_t count = 0; count < kContainers; ++count) add_host(config, "", each);
  config.network = sim::HostNetwork::own;
  return config;
}

uint32_t join_as_container(sim::Fabric& fabric, const std::string& name) {
  if (const std::string fault = fault_in_host_name(name); !fault.empty())
    throw Error("--host: " + fault);
  const auto unnamed = fabric.find_host(name) ? std::nullopt : fabric.find_host("");
  const uint32_t host = unnamed ? *unnamed : host_named(fabric, name);
  // By name, so that eth0 is every container's first.
  auto interfaces = own_interfaces();
  std::erase_if(interfaces, [](const auto& entry) {
    return !entry.second.is_up || entry.second.is_loopback || entry.second.addresses.empty();
  });
  if (interfaces.empty())
    throw Error(name + " has no network interface with an address, for its devices to take");
  for (const auto& [netdev, interface] : interfaces) {
    for (const InterfaceAddress& address : interface.addresses) {
      const auto holder = port_with_address(fabric, address.ip);
      if (!holder || fabric.host_of(holder->device) == host) continue;
      throw Error(concat("the address ", sim::describe(address.ip), " is used twice: by ",
                         describe(fabric, *holder), " and by ", netdev, " of ", name,
                         ". For hosts that share a network stack, make the fabric with --hosts"));
    }
  }
  fabric.host(host).config.name = std::string_view(name);
  auto next = interfaces.begin();
  fabric.for_each_port([&](sim::PortId port) {
    if (fabric.host_of(port.device) != host || next == interfaces.end()) return;
    take_interface(fabric, port, next->first, next->second.index, next->second.addresses);
    ++next;
  });
  publish_host(fabric, host);
  return host;
}

UserClaim::UserClaim(const std::string& fabric_folder) {
  const fs::path folder(fabric_folder);
  const std::string ending = "." + folder.filename().string() + ".hosts";
  path_ = folder.parent_path().string() + ending;
  std::error_code ignored;
  for (const fs::directory_entry& entry :
       fs::directory_iterator(folder.parent_path().parent_path(), ignored)) {
    if (entry.path() == path_ || !entry.path().native().ends_with(ending)) continue;
    const sim::os::Descriptor theirs =
        sim::os::open(entry.path(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
    struct stat status {};
    if (!theirs || flock(theirs.get(), LOCK_EX | LOCK_NB) == 0 || fstat(theirs.get(), &status) != 0)
      continue;
    throw Error(concat("fabric '", folder.filename().string(), "' is in use by user ",
                       status.st_uid, ", and this is user ", geteuid(),
                       ": all the containers of a fabric must run as one user"));
  }
  file_ = sim::os::open(path_, O_RDONLY | O_CREAT | O_NOFOLLOW);
  fchmod(file_.get(), 0644);
  flock(file_.get(), LOCK_SH);
}

UserClaim::~UserClaim() {
  if (flock(file_.get(), LOCK_EX | LOCK_NB) == 0) unlink(path_.c_str());
}

}  // namespace sv::tools
