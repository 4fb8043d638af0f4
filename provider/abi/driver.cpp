#include "provider/abi/driver.h"

#include <atomic>
#include <cstdlib>

#include "provider/abi/library.h"
#include "provider/abi/releases.h"
#include "provider/verbs/entry.h"
#include "sim/sysfs/layout.h"

namespace sv::provider::abi {
namespace {

// struct verbs_match_ent
struct Match {
  static constexpr uint8_t kByModalias = 2;

  void* driver_data;
  alignas(uint64_t) const char* modalias;
  alignas(uint64_t) uint16_t vendor;
  uint16_t device;
  uint8_t kind;
};

// struct verbs_device
struct Device {
  ibv_device device;
  const void* ops;
  int references;
  void* list[2];
  void* sysfs;
  uint64_t core_support;
};

// struct verbs_device_ops
struct DeviceOps {
  const char* name;
  uint32_t min_kernel_abi;
  uint32_t max_kernel_abi;
  const Match* match_table;
  const void* static_providers;
  bool (*match_device)(void* sysfs);
  void* (*alloc_context)(ibv_device*, int command_fd, void* private_data);
  void* (*import_context)(ibv_device*, int command_fd);
  Device* (*alloc_device)(void* sysfs);
  void (*uninit_device)(Device*);
};

void* alloc_context(ibv_device* device, int command_fd, void* /*private_data*/) {
  const unsigned index = sim::sysfs::verbs_node_index(device->dev_name).value_or(0);
  ibv_context* const context = open_context(device, index, command_fd);
  return context != nullptr ? verbs_context_of(context) : nullptr;
}

Device* alloc_device(void* /*sysfs*/) {
  auto* const device = static_cast<Device*>(std::calloc(1, sizeof(Device)));
  // Otherwise libibverbs takes IBV_ACCESS_RELAXED_ORDERING out of each registration.
  if (device != nullptr) device->core_support = IB_UVERBS_CORE_SUPPORT_OPTIONAL_MR_ACCESS;
  return device;
}

constexpr Match kMatches[] = {{.modalias = sim::sysfs::kModalias, .kind = Match::kByModalias}, {}};

constexpr DeviceOps kDeviceOps{
    .name = "shadowverbs",
    .max_kernel_abi = UINT32_MAX,
    .match_table = kMatches,
    .alloc_context = alloc_context,
    .alloc_device = alloc_device,
    .uninit_device = [](Device* device) { std::free(device); },
};

std::atomic<bool> tried;

}  // namespace

void register_driver() {
  if (tried.exchange(true)) return;
  const Binding binding = bind_library();
  if (binding == Binding::bound) library().register_driver(&kDeviceOps);
  if (binding == Binding::absent) tried = false;
}

void require_shared_library() {
  static std::atomic<bool> has_told;
  register_driver();
  if (tried || has_told.exchange(true)) return;
  print_refusal(std::string(program_invocation_short_name) + " " + kStaticLibraryRefusal);
}

}  // namespace sv::provider::abi
