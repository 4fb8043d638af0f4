// rdma-core's libraries, as a program started from here would find them.
#include <dlfcn.h>
#include <link.h>

#include <filesystem>

#include "provider/abi/releases.h"
#include "sim/config/config.h"
#include "sim/fabric/fabric.h"
#include "tools/cli/error.h"
#include "tools/doctor/examinations.h"
#include "tools/run/process/program.h"

namespace sv::tools {
namespace {

using Level = Diagnosis::Level;

constexpr const char* kVerbsLibrary = "libibverbs.so.1";

// Empty if it cannot be loaded.
std::string real_file_of(const char* soname) {
  void* const handle = dlopen(soname, RTLD_LAZY);
  link_map* object = nullptr;
  if (handle == nullptr || dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&object)) != 0)
    return {};
  return std::filesystem::canonical(object->l_name);
}

template <class Function>
Function* verb(const char* name) {
  void* const handle = dlopen(kVerbsLibrary, RTLD_LAZY);
  void* const function = handle != nullptr ? dlsym(handle, name) : nullptr;
  if (function == nullptr) throw Error(std::string("cannot load ") + name + " from libibverbs");
  return reinterpret_cast<Function*>(function);
}

}  // namespace

Diagnosis examine_libibverbs() {
  const std::string file = real_file_of(kVerbsLibrary);
  if (file.empty()) {
    return {Level::problem, "libibverbs.so.1 is not installed", "apt-get install libibverbs1"};
  }
  const std::string refusal = provider::abi::refusal_of(file);
  if (!refusal.empty()) return {Level::problem, refusal};
  const int release = provider::abi::release_in_name(file).value_or(0);
  return {Level::ok, "release " + std::to_string(release) + ", in " + file};
}

Diagnosis examine_librdmacm() {
  const std::string file = real_file_of("librdmacm.so.1");
  if (!file.empty()) return {Level::ok, file};
  return {Level::warning, "not installed; programs that call rdma_connect() need it",
          "apt-get install librdmacm1"};
}

Diagnosis examine_program(const std::string& name) {
  const std::string path = find_program(name);
  if (path.empty()) return {Level::problem, name + " is not found"};
  const std::string reason = why_unserved(path);
  if (!reason.empty()) return {Level::problem, reason};
  return {Level::ok, path + " is neither static nor privileged"};
}

Diagnosis examine_devices() {
  const char* const fabric = std::getenv(sim::kFabricVariable);
  if (std::error_code ignored; fabric != nullptr && !std::filesystem::exists(fabric, ignored)) {
    return {Level::problem, std::string("the fabric ") + fabric + " has been removed",
            "make it again with `shadowverbs env`, or start the program with `shadowverbs run`"};
  }
  int count = 0;
  ibv_device** const devices = verb<ibv_device**(int*)>("ibv_get_device_list")(&count);
  if (devices == nullptr || count == 0) {
    return {Level::problem, "libibverbs lists no device",
            "start the program with `shadowverbs run`, and keep LD_PRELOAD, RDMAV_DRIVERS, "
            "SYSFS_PATH and SHADOWVERBS_FABRIC_DIR in its environment (sudo and env -i drop them)"};
  }
  Diagnosis result{Level::ok, "opened"};
  for (int index = 0; index < count && result.level == Level::ok; ++index) {
    const std::string name = devices[index]->name;
    ibv_context* const context = verb<ibv_context*(ibv_device*)>("ibv_open_device")(devices[index]);
    if (context == nullptr) {
      result = {Level::problem, system_error("cannot open " + name).what()};
    } else {
      verb<int(ibv_context*)>("ibv_close_device")(context);
      result.found += " " + name;
    }
  }
  verb<void(ibv_device**)>("ibv_free_device_list")(devices);
  return result;
}

}  // namespace sv::tools
