#include "sim/sysfs/tree.h"

#include <fcntl.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_user_cm.h>

#include <algorithm>
#include <filesystem>

#include "sim/fabric/hosts.h"
#include "sim/faults/impairments.h"
#include "sim/os/file_lock.h"
#include "sim/service/lifetime.h"
#include "sim/sysfs/files.h"
#include "sim/sysfs/layout.h"
#include "sim/sysfs/pci.h"

namespace sv::sim::sysfs {
namespace {

namespace fs = std::filesystem;

constexpr const char* kLock = "/sysfs.lock";
constexpr const char* kPciDevices = "/sys/bus/pci/devices/";

// In a cluster a class has only links, into the PCI tree.
std::string folder_of(const Fabric& fabric, uint32_t device, std::string_view kind,
                      std::string_view name) {
  return fabric.is_cluster() ? concat("/sys", pci_folder_of(fabric, device), "/", kind, "/", name)
                             : concat("/sys/class/", kind, "/", name);
}

std::string port_folder(const Fabric& fabric, PortId port) {
  return concat(
      folder_of(fabric, port.device, "infiniband", fabric.device(port.device).name.view()),
      "/ports/", unsigned{port.number});
}

class HostTree {
 public:
  HostTree(Fabric& fabric, const std::string& root) : fabric_(fabric), root_(root), tree_(root) {}

  void add_nodes() {
    tree_.write_all("/sys/class/infiniband_verbs",
                    {{"abi_version", concat(IB_USER_VERBS_ABI_VERSION)}});
    add_node(kCmNode, concat("/sys/class/misc/", kCmNode),
             {{"abi_version", concat(RDMA_USER_CM_ABI_VERSION)}});
  }

  void add_device(uint32_t device) {
    const std::string name(fabric_.device(device).name.view());
    const std::string node = concat(kVerbsNodePrefix, fabric_.slot_of(device));
    if (fabric_.is_cluster()) add_pci_path(device);
    add_node(node, add_member(device, "infiniband_verbs", node),
             {{"ibdev", name}, {"abi_version", "1"}});
    tree_.write_all(add_member(device, "infiniband", name), device_attributes(fabric_, device));
    for (PortId port{static_cast<uint16_t>(device)};
         port.number <= static_cast<uint8_t>(fabric_.device(device).ports); ++port.number) {
      for (const Attributes& part :
           {fixed_port_attributes(fabric_, port), port_state_attributes(fabric_, port),
            port_gid_attributes(fabric_, port), port_counter_attributes({})}) {
        tree_.write_all(port_folder(fabric_, port), part);
      }
      if (!fabric_.is_cluster() || fabric_.config().network == HostNetwork::loopback) continue;
      const std::string netdev(fabric_.port(port).netdev.view());
      tree_.write_all(add_member(device, "net", netdev, fabric_.has_namespaces()),
                      netdev_attributes(fabric_, port));
    }
    if (fabric_.is_removed(device)) list_device(fabric_, device, false);
  }

  // Our folders of these stand in for the machine's, so they must have what else is in those.
  void add_the_machines() {
    // By a way that the preload library leaves alone, as we may be on another host ourselves.
    const std::string real = concat("/proc/self/root", kPciDevices);
    std::error_code ignored;
    for (const fs::directory_entry& entry : fs::directory_iterator(real, ignored)) {
      tree_.link_out(kPciDevices + entry.path().filename().string(),
                     (kPciDevices / fs::read_symlink(entry, ignored)).lexically_normal());
    }
    if (fabric_.has_namespaces())
      tree_.link_out("/sys/class/net/lo", "/sys/devices/virtual/net/lo");
  }

 private:
  void add_node(std::string_view name, const std::string& folder, Attributes attributes) {
    const dev_t number = node_number(name);
    attributes.push_back({"dev", concat(major(number), ":", minor(number))});
    tree_.write_all(folder, attributes);
    write_file(concat(root_, kNodeFolder, name), "", 0666);
  }

  // Gives its folder.
  std::string add_member(uint32_t device, std::string_view kind, std::string_view name,
                         bool in_class = true) {
    std::string folder = folder_of(fabric_, device, kind, name);
    if (!fabric_.is_cluster()) return folder;
    if (in_class) tree_.link(concat("/sys/class/", kind, "/", name), folder);
    tree_.link(folder + "/device", fs::path(folder).parent_path().parent_path());
    return folder;
  }

  void add_pci_path(uint32_t device) {
    for (const auto& [address, below_sys, attributes, configuration] :
         pci_path_of(fabric_, device)) {
      const std::string folder = "/sys" + below_sys;
      const std::string bus = address.substr(0, address.rfind(':'));
      const std::string bus_folder =
          concat(fs::path(folder).parent_path().string(), "/pci_bus/", bus);
      tree_.write_all(folder, attributes);
      tree_.write(folder + "/config", configuration);
      tree_.link(kPciDevices + address, folder);
      tree_.link(folder + "/subsystem", "/sys/bus/pci");
      tree_.link(bus_folder + "/device", fs::path(folder).parent_path());
      tree_.link("/sys/class/pci_bus/" + bus, bus_folder);
    }
  }

  Fabric& fabric_;
  const std::string root_;
  TreeWriter tree_;
};

// None unless the file is one of a port of ours. `name` is set to the rest of its path.
std::optional<PortId> port_at(const Fabric& fabric, const std::string& path, std::string& name) {
  return fabric.find_port([&](PortId port) {
    if (!fabric.own_host().has(port.device)) return false;
    const std::string mark =
        concat("/", fabric.device(port.device).name.view(), "/ports/", port.number, "/");
    const size_t at = path.rfind(mark);
    if (at != std::string::npos) name = path.substr(at + mark.size());
    return at != std::string::npos;
  });
}

}  // namespace

void write_tree(Fabric& fabric, uint32_t host) {
  const std::string root = host_folder(fabric, host);
  const std::string done = root + "/sysfs.done";
  if (fs::exists(done)) return;
  fs::create_directories(root);
  const os::FileLock lock(root + kLock);
  if (fs::exists(done)) return;
  HostTree tree(fabric, root);
  tree.add_nodes();
  // tmpfs lists the newest entry first, and libibverbs reverses that list twice.
  const HostConfig config = fabric.host(host).config;
  for (uint32_t slot = config.device_count; slot-- > 0;)
    tree.add_device(config.first_device + slot);
  if (fabric.is_cluster()) tree.add_the_machines();
  write_file(done, "");
}

void refresh(std::string_view path) {
  Fabric& fabric = own_fabric();
  std::string name;
  const auto port = port_at(fabric, fs::path(path).lexically_normal(), name);
  if (!port) return;
  const bool is_counter = name.find("counters/") != std::string::npos;
  const bool is_gid = name.starts_with("gid");
  tend_impairments(fabric);  // no process may be there to end a port's time down
  if (is_gid && fabric.header().topology_version == 0) return;
  const std::string root = host_folder(fabric, fabric.own_host_index());
  // Or one reader's old value could replace another's newer one.
  const os::FileLock lock(root + kLock);
  const Attributes all = is_counter ? port_counter_attributes(read_counters(fabric, *port))
                         : is_gid   ? port_gid_attributes(fabric, *port)
                                    : port_state_attributes(fabric, *port);
  const auto found = std::ranges::find(all, name, &Attribute::name);
  if (found == all.end()) return;
  const std::string file = concat(root, port_folder(fabric, *port), "/", name);
  const std::string contents = found->text.empty() ? "" : found->text + "\n";
  if (os::read_file(file) == contents) return;
  const std::string draft = concat(root, "/draft-", Hex{os::random_bits()});
  write_file(draft, contents);
  os::call(SYS_renameat2, AT_FDCWD, draft.c_str(), AT_FDCWD, file.c_str(), 0);
  os::call(SYS_unlinkat, AT_FDCWD, draft.c_str(), 0);
}

}  // namespace sv::sim::sysfs
