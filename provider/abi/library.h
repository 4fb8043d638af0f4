// The libibverbs that the program has loaded. It is never linked: its private symbols carry the
// version of one release.
#pragma once

#include <infiniband/verbs.h>

#include <string>

namespace sv::provider::abi {

struct Library {
  int release;  // whose layouts it is taken to have
  void (*register_driver)(const void* device_ops);
  void* (*init_and_alloc_context)(ibv_device*, int command_fd, size_t size, void* context_offset,
                                  uint32_t driver_id);
  void (*set_ops)(void* verbs_context, const void* ops);
  void (*uninit_context)(void* verbs_context);
  int (*is_fork_initialized)();  // null in releases that lack it
};

// A libibverbs that cannot be served is refused on standard error.
enum class Binding { absent, refused, bound };
Binding bind_library();

// Valid once bound.
const Library& library();

// The start of the struct verbs_context that `context` ends.
void* verbs_context_of(ibv_context* context);

void print_refusal(const std::string& reason);

}  // namespace sv::provider::abi
