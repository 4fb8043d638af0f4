// The library's way in: it offers itself to the preload library and to libibverbs as it is loaded.
#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include <new>
#include <string>

#include "provider/abi/driver.h"
#include "provider/cm/entry.h"
#include "provider/kernel/device_file.h"
#include "provider/kernel/file_table.h"
#include "provider/kernel/netlink.h"
#include "provider/kernel/verbs_node.h"
#include "provider/preload/kernel_hooks.h"
#include "provider/preload/watch_hooks.h"
#include "sim/log/crash_handlers.h"
#include "sim/log/endings.h"
#include "sim/os/error.h"
#include "sim/service/lifetime.h"
#include "sim/sysfs/layout.h"
#include "sim/sysfs/tree.h"

namespace sv::provider {
namespace {

namespace sysfs = sim::sysfs;

// Runs `call` for C code: errno is kept, and an exception becomes a negated errno. The unwinding of
// a cancelled thread is no std::exception, so it passes.
template <class Call>
ssize_t guarded(const Call& call) {
  const int saved = errno;
  ssize_t result = 0;
  try {
    if constexpr (std::is_void_v<decltype(call())>) {
      call();
    } else {
      result = call();
    }
  } catch (const std::bad_alloc&) {
    result = -ENOMEM;
  } catch (const std::exception&) {
    result = -EIO;
  }
  errno = saved;
  return result;
}

// A cancellation in a destructor, or half way through opening a node, would be fatal.
template <class Call>
ssize_t uncancelled(const Call& call) {
  const sim::os::Uncancellable uncancellable;
  return guarded(call);
}

// librdmacm waits for its events in write(), so a thread can be cancelled there as in read().
template <class Byte, ssize_t (DeviceFile::*Transfer)(int, std::span<Byte>), class Buffer>
bool transfer(int descriptor, Buffer* buffer, size_t size, ssize_t* result) {
  std::shared_ptr<DeviceFile> file;
  guarded([&] { file = find_file(descriptor); });
  if (!file) return false;
  *result = guarded([&]() -> ssize_t {
    if (buffer == nullptr && size != 0) return -EFAULT;
    return (*file.*Transfer)(descriptor, {static_cast<Byte*>(buffer), size});
  });
  return true;
}

// Not by its stand-in, which a process that has given up its privileges cannot see.
bool has_device(uint32_t slot) try {
  const sim::Fabric& fabric = sim::own_fabric();
  return slot < fabric.own_host().device_count &&
         !fabric.is_removed(fabric.own_host().first_device + slot);
} catch (const sim::Error&) {
  return true;  // ibv_open_device will say what is wrong
}

int open_node(dev_t number, int flags) {
  const bool is_cm = number == sysfs::node_number(sysfs::kCmNode);
  const uint32_t index = minor(number) - sysfs::kFirstVerbsMinor;
  if (!is_cm && !has_device(index)) return -ENOENT;
  const int descriptor = is_cm ? open_cm_channel(flags) : open_verbs_node(index, flags);
  if (descriptor >= 0) show_as_node(descriptor, number);
  return descriptor;
}

constexpr KernelHooks kHooks{
    .watch = &kWatchHooks,
    .may_own = may_be_attached,
    .read = transfer<std::byte, &DeviceFile::read>,
    .write = transfer<const std::byte, &DeviceFile::write>,
    .send = transfer<const std::byte, &DeviceFile::send>,
    .node_of =
        [](int descriptor) {
          dev_t number = 0;
          guarded([&] { number = node_of(descriptor); });
          return number;
        },
    .duplicated = [](int from, int to) { uncancelled([=] { note_duplicate(from, to); }); },
    .closing = [](unsigned from, unsigned to) { uncancelled([=] { detach_files(from, to); }); },
    .open_node =
        [](dev_t number, int flags) {
          return static_cast<int>(uncancelled([=] { return open_node(number, flags); }));
        },
    .open_netlink =
        [](int type) { return static_cast<int>(uncancelled([=] { return open_netlink(type); })); },
    // If we were loaded before libibverbs was, its look at a node is our chance to register.
    .node_seen = [] { uncancelled(abi::register_driver); },
    .refresh = [](const char* path) { uncancelled([=] { sysfs::refresh(path); }); },
    .change_signal_action = sim::change_signal_action,
    .exiting = sim::note_exit,
    .sanitizer_error = sim::note_sanitizer_error,
};

__attribute__((constructor)) void start() {
  uncancelled([] {
    auto* const attach = reinterpret_cast<AttachKernel*>(dlsym(RTLD_DEFAULT, kAttachSymbol));
    if (attach != nullptr) sim::remember_fabric(attach(&kHooks));
    abi::register_driver();
  });
}

}  // namespace
}  // namespace sv::provider
