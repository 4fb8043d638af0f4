// rdma-core's libraries, as a program started from here would find them.
#include <dlfcn.h>
#include <link.h>

#include <filesystem>
#include <sstream>

#include "provider/abi/releases.h"
#include "sim/config/config.h"
#include "sim/fabric/fabric.h"
#include "sim/os/system.h"
#include "tools/cli/error.h"
#include "tools/cli/output_of.h"
#include "tools/cli/quote.h"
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

Diagnosis examine_release(const std::string& file) {
  const std::string refusal = provider::abi::refusal_of(file);
  if (!refusal.empty()) return {Level::problem, refusal};
  const int release = provider::abi::release_in_name(file).value_or(0);
  const std::string found = "release " + std::to_string(release) + ", in " + file;
  if (release <= provider::abi::kNewestRelease) return {Level::ok, found};
  return {Level::warning, found + ", whose private layouts are guessed", "use a newer shadowverbs"};
}

// What ldd has after "libibverbs... => ", or nothing if the program is not linked with it.
std::optional<std::string> libibverbs_of(const std::string& program) {
  const std::string absolute = std::filesystem::absolute(program);
  std::istringstream lines(output_of("ldd " + shell_quote(absolute) + " 2>/dev/null"));
  for (std::string line; std::getline(lines, line);) {
    const size_t arrow = line.find(" => ");
    if (!line.starts_with("\tlibibverbs") || arrow == std::string::npos) continue;
    return line.substr(0, line.rfind(" (0x")).substr(arrow + 4);
  }
  return std::nullopt;
}

bool has_static_libibverbs(const std::string& program) {
  const std::string bytes = sim::os::read_file(program).value_or("");
  // In two parts, so that this program does not hold the text itself.
  return bytes.find(std::string("libibverbs: ") + "Fatal: kernel ABI") != std::string::npos;
}

}  // namespace

Diagnosis examine_libibverbs() {
  const std::string file = real_file_of(kVerbsLibrary);
  if (file.empty()) {
    return {Level::problem, "libibverbs.so.1 is not installed", "apt-get install libibverbs1"};
  }
  return examine_release(file);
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
  if (has_static_libibverbs(path)) {
    return {Level::problem, path + " " + provider::abi::kStaticLibraryRefusal};
  }
  const std::string fit = path + " is neither static nor privileged";
  const std::optional<std::string> file = libibverbs_of(path);
  if (!file) return {Level::ok, fit + "; it is not linked with libibverbs, but may load it later"};
  if (!std::filesystem::exists(*file)) {
    return {Level::problem, path + " needs a libibverbs that is not found"};
  }
  Diagnosis library = examine_release(std::filesystem::canonical(*file));
  library.found = fit + "; its rdma-core: " + library.found;
  return library;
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
