// What the provider library does for the preload library, which has no C++ runtime of its own.
#pragma once

#include <sys/types.h>

namespace sv::provider {

struct WatchHooks;

// Results are the kernel's: a negated errno on failure. No hook changes errno.
struct KernelHooks {
  const WatchHooks* watch;

  // Takes no lock, and may say yes wrongly. No other hook is asked of a descriptor if it says no.
  bool (*may_own)(int descriptor);

  // False if the descriptor is not ours after all.
  bool (*read)(int descriptor, void* buffer, size_t size, ssize_t* result);
  bool (*write)(int descriptor, const void* buffer, size_t size, ssize_t* result);
  bool (*send)(int descriptor, const void* buffer, size_t size, ssize_t* result);

  dev_t (*node_of)(int descriptor);  // 0 unless it came from opening a device node
  void (*duplicated)(int original, int copy);
  void (*closing)(unsigned first, unsigned last);

  int (*open_node)(dev_t number, int flags);
  int (*open_netlink)(int type);
  void (*node_seen)();
  void (*refresh)(const char* sysfs_path);

  // A signal handler may call these. The first leaves errno as `change` does.
  void (*change_signal_action)(int number, void (*change)(void*), void* argument);
  void (*exiting)(int status);
  void (*sanitizer_error)();
};

inline constexpr const char* kProviderFile = "libshadowverbs.so";

// The preload library exports this, and the provider calls it as it is loaded. It gives the
// fabric's folder as it was when the program started, or null.
inline constexpr const char* kAttachSymbol = "shadowverbs_attach_kernel";
using AttachKernel = const char*(const KernelHooks*);

}  // namespace sv::provider
