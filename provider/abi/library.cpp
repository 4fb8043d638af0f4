#include "provider/abi/library.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <climits>
#include <cstdio>
#include <cstdlib>

#include "provider/abi/releases.h"

namespace sv::provider::abi {
namespace {

Library bound_library;

// Searched by prefix, because Python wheels bundle it as "libibverbs-HASH.so...".
const char* loaded_file() {
  const char* found = nullptr;
  dl_iterate_phdr(
      [](dl_phdr_info* object, size_t, void* result) {
        std::string_view name = object->dlpi_name;
        name.remove_prefix(name.rfind('/') + 1);
        if (!name.starts_with("libibverbs.so") && !name.starts_with("libibverbs-")) return 0;
        *static_cast<const char**>(result) = object->dlpi_name;
        return 1;
      },
      static_cast<void*>(&found));
  return found;
}

bool resolve_symbols(void* handle, int private_abi, Library& library) {
  const std::string number = std::to_string(private_abi);
  const std::string version = "IBVERBS_PRIVATE_" + number;
  library.is_fork_initialized =
      reinterpret_cast<int (*)()>(dlsym(handle, "ibv_is_fork_initialized"));
  const auto resolve = [&]<class Function>(Function*& function, const std::string& name) {
    function = reinterpret_cast<Function*>(dlvsym(handle, name.c_str(), version.c_str()));
    return function != nullptr;
  };
  return resolve(library.register_driver, "verbs_register_driver_" + number) &&
         resolve(library.init_and_alloc_context, "_verbs_init_and_alloc_context") &&
         resolve(library.set_ops, "verbs_set_ops") &&
         resolve(library.uninit_context, "verbs_uninit_context");
}

}  // namespace

Binding bind_library() {
  const char* const file = loaded_file();
  // The handle is never closed, so that a dlclose() cannot take the library from under us.
  void* const handle = file != nullptr ? dlopen(file, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
  if (handle == nullptr) return Binding::absent;

  char resolved[PATH_MAX];
  const std::string path = realpath(file, resolved) != nullptr ? resolved : file;
  std::string refusal = refusal_of(path);
  if (refusal.empty()) {
    const int release = release_in_name(path).value_or(0);
    bound_library.release = std::min(release, kNewestRelease);
    // Any release after the newest that is known may have changed the number.
    const int known = private_abi_of(release);
    for (int number = release > kNewestRelease ? release : known; number >= known; --number) {
      if (resolve_symbols(handle, number, bound_library)) return Binding::bound;
    }
    refusal = path + " lacks the private symbols of the rdma-core release in its name";
  }
  print_refusal(refusal);
  return Binding::refused;
}

const Library& library() { return bound_library; }

void print_refusal(const std::string& reason) {
  std::fprintf(stderr, "shadowverbs: no device: %s\n", reason.c_str());
}

}  // namespace sv::provider::abi
