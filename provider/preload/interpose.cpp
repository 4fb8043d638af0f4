#include "provider/preload/interpose.h"

#include <dlfcn.h>

// The linker marks the ends of the section that SV_INTERPOSE fills.
extern "C" __attribute__((visibility("hidden"))) sv::preload::NextSymbol __start_sv_next[];
extern "C" __attribute__((visibility("hidden"))) sv::preload::NextSymbol __stop_sv_next[];

namespace sv::preload {

void* NextSymbol::get() {
  void* found = address.load(std::memory_order_relaxed);
  if (found == nullptr) {
    found = dlsym(RTLD_NEXT, name);
    address.store(found, std::memory_order_relaxed);
  }
  return found;
}

std::span<NextSymbol> interposed() { return {__start_sv_next, __stop_sv_next}; }

__attribute__((constructor)) static void look_up_all() {
  for (NextSymbol& symbol : interposed()) symbol.get();
}

}  // namespace sv::preload

// AddressSanitizer's shared runtime refuses to start unless it is the first library. We pass every
// call on to it, so nothing is lost by its coming second.
SV_EXPORT const char* __asan_default_options() { return "verify_asan_link_order=0"; }
