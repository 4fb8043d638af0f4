#include "sim/sysfs/tree.h"

#include <fcntl.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_user_cm.h>

#include <algorithm>

#include "sim/faults/impairments.h"
#include "sim/os/error.h"
#include "sim/os/file_lock.h"
#include "sim/os/system.h"
#include "sim/sysfs/attributes.h"
#include "sim/sysfs/layout.h"

namespace sv::sim::sysfs {
namespace {

constexpr std::string_view kDevices = "/sys/class/infiniband/";
constexpr mode_t kReadOnly = 0444;

long create(const std::string& path, mode_t mode) {
  return os::call(SYS_openat, AT_FDCWD, path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                  mode);
}

void make_folders_above(const std::string& path) {
  const size_t slash = path.rfind('/');
  if (slash == 0 || slash == std::string::npos) return;
  const std::string folder = path.substr(0, slash);
  if (os::call(SYS_mkdirat, AT_FDCWD, folder.c_str(), 0755) != -ENOENT) return;
  make_folders_above(folder);
  os::call(SYS_mkdirat, AT_FDCWD, folder.c_str(), 0755);
}

void write_file(const std::string& path, std::string_view contents, mode_t mode = kReadOnly) {
  os::Descriptor file(create(path, mode));
  if (!file && file.error() == ENOENT) {
    make_folders_above(path);
    file = os::Descriptor(create(path, mode));
  }
  const long result =
      file ? os::call(SYS_write, file.get(), contents.data(), contents.size()) : -file.error();
  if (result >= 0) return;
  const int error = static_cast<int>(-result);
  refuse(error, "cannot write ", path, ": ", os::describe(error));
}

void write_all(const std::string& folder, const Attributes& attributes) {
  for (const auto& [name, text] : attributes)
    write_file(concat(folder, "/", name), text.empty() ? text : text + "\n");
}

void write_node(const std::string& root, std::string_view name, const std::string& class_folder,
                Attributes attributes) {
  const dev_t number = node_number(name);
  attributes.push_back({"dev", concat(major(number), ":", minor(number))});
  write_all(concat(root, class_folder, name), attributes);
  write_file(concat(root, kNodeFolder, name), "", 0666);
}

// The names in `path`, with "." and ".." worked out.
std::vector<std::string_view> split(std::string_view path) {
  std::vector<std::string_view> names;
  while (!path.empty()) {
    const std::string_view name = path.substr(0, path.find('/'));
    path.remove_prefix(std::min(name.size() + 1, path.size()));
    if (name == ".." && !names.empty()) names.pop_back();
    if (name != ".." && name != "." && !name.empty()) names.push_back(name);
  }
  return names;
}

bool is_state(std::string_view name) { return name == "state" || name == "phys_state"; }

bool is_counter(std::string_view name) {
  return std::ranges::any_of(kCounters, [&](auto& counter) { return counter.name == name; });
}

std::string port_folder(const Fabric& fabric, PortId port) {
  return concat(fabric.folder(), kDevices, fabric.device(port.device).name.view(), "/ports/",
                unsigned{port.number});
}

void replace(const Fabric& fabric, const std::string& path, const std::string& contents) {
  if (os::read_file(path) == contents) return;
  const std::string draft = concat(fabric.folder(), "/draft-", Hex{os::random_bits()});
  write_file(draft, contents);
  os::call(SYS_renameat2, AT_FDCWD, draft.c_str(), AT_FDCWD, path.c_str(), 0);
}

}  // namespace

void write_tree(Fabric& fabric) {
  const std::string& root = fabric.folder();
  write_all(root + "/sys/class/infiniband_verbs",
            {{"abi_version", concat(IB_USER_VERBS_ABI_VERSION)}});
  write_node(root, kCmNode, "/sys/class/misc/",
             {{"abi_version", concat(RDMA_USER_CM_ABI_VERSION)}});
  // tmpfs lists the newest entry first, and libibverbs reverses that list twice.
  for (uint32_t device = fabric.config().device_count; device-- > 0;) {
    const std::string name = concat(fabric.device(device).name.view());
    write_node(root, concat(kVerbsNodePrefix, device), "/sys/class/infiniband_verbs/",
               {{"ibdev", name}, {"abi_version", "1"}});
    write_all(concat(root, kDevices, name), device_attributes(fabric, device));
  }
  fabric.for_each_port([&](PortId port) {
    write_all(port_folder(fabric, port), fixed_port_attributes(fabric, port));
    write_all(port_folder(fabric, port), port_state_attributes(fabric, port));
    write_all(port_folder(fabric, port), port_counter_attributes(fabric, port));
  });
}

void refresh(std::string_view path) {
  const size_t root_length = path.rfind("/sys/");
  if (root_length == std::string_view::npos) return;
  const std::vector<std::string_view> names = split(path.substr(root_length));
  if (names.empty() || !(is_state(names.back()) || is_counter(names.back()))) return;
  const std::string root(path.substr(0, root_length));
  std::string wanted = root;
  for (const std::string_view name : names) wanted += concat("/", name);

  const std::unique_ptr<Fabric> fabric = Fabric::open(root);
  tend_impairments(*fabric);  // no process may be there to end a port's time down
  fabric->for_each_port([&](PortId port) {
    const std::string folder = port_folder(*fabric, port) + "/";
    if (!wanted.starts_with(folder)) return;
    // Or one reader's old value could replace another's newer one.
    const os::FileLock lock(root + "/sysfs.lock");
    for (const auto& [name, text] : is_state(names.back())
                                        ? port_state_attributes(*fabric, port)
                                        : port_counter_attributes(*fabric, port)) {
      if (folder + name == wanted) replace(*fabric, wanted, text + "\n");
    }
  });
}

}  // namespace sv::sim::sysfs
