#include "provider/preload/kernel.h"

#include <dlfcn.h>

#include <climits>
#include <cstdio>
#include <cstring>

#include "provider/preload/host.h"
#include "provider/preload/interpose.h"
#include "provider/preload/paths.h"

namespace sv::preload {
namespace {

std::atomic<const provider::KernelHooks*> attached;

}  // namespace

const provider::KernelHooks* kernel() { return attached.load(std::memory_order_acquire); }

const provider::KernelHooks* load_kernel() {
  Dl_info self{};
  if (kernel() != nullptr || dladdr(&attached, &self) == 0) return kernel();
  const int saved = errno;
  const char* const slash = std::strrchr(self.dli_fname, '/');
  const int folder_length = slash != nullptr ? static_cast<int>(slash + 1 - self.dli_fname) : 0;
  char path[PATH_MAX];
  std::snprintf(path, sizeof path, "%.*s%s", folder_length, self.dli_fname,
                provider::kProviderFile);
  if (dlopen(path, RTLD_NOW) == nullptr) std::fprintf(stderr, "shadowverbs: %s\n", dlerror());
  errno = saved;
  return kernel();
}

SV_EXPORT const char* shadowverbs_attach_kernel(const provider::KernelHooks* hooks) {
  attached.store(hooks, std::memory_order_release);
  return has_fabric() ? host_folder().data() : nullptr;
}

}  // namespace sv::preload
