// The way from the preload library to the provider.
#pragma once

#include "provider/preload/kernel_hooks.h"

namespace sv::preload {

// Null until the provider is loaded.
const provider::KernelHooks* kernel();

// Null unless the descriptor may be one of the provider's.
inline const provider::KernelHooks* kernel_of(int descriptor) {
  const provider::KernelHooks* const hooks = kernel();
  return hooks != nullptr && hooks->may_own(descriptor) ? hooks : nullptr;
}

// Loads the provider if libibverbs has not. Null if that fails.
const provider::KernelHooks* load_kernel();

}  // namespace sv::preload
