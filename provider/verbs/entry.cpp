#include "provider/verbs/entry.h"

#include "provider/verbs/core/guard.h"
#include "provider/verbs/tables.h"

namespace sv::provider {
namespace {

void close_context(ibv_context* shown) {
  const sim::os::ErrnoKeeper keeper;
  delete &Context::of(shown);
  abi::free_context(shown);
}

abi::Ops all_verbs() {
  abi::Ops ops{.free_context = close_context};
  for (const auto add :
       {add_query_verbs, add_domain_verbs, add_region_verbs, add_window_verbs,
        add_device_memory_verbs, add_dma_buffer_verbs, add_cq_verbs, add_address_verbs,
        add_xrc_domain_verbs, add_srq_verbs, add_qp_verbs, add_post_verbs}) {
    add(ops);
  }
  return ops;
}

// A node's number is the device's place in its host.
uint32_t device_at(uint32_t slot) try {
  return sim::own_fabric().own_host().first_device + slot;
} catch (const sim::Error&) {
  return slot;  // the verb will say what is wrong
}

}  // namespace

ibv_context* open_context(ibv_device* device, uint32_t slot, int command_fd) {
  const uint32_t device_index = device_at(slot);
  ibv_context* const shown = abi::make_context(device, command_fd, all_verbs());
  if (shown == nullptr) return nullptr;
  const int error = guarded(device_index, sim::Verb::ibv_open_device, [&](const auto& process) {
    abi::provider_data(shown) = new Context(*shown, process, device_index);
  });
  if (error == 0) return shown;
  abi::free_context(shown);
  errno = error;
  return nullptr;
}

int create_completion_channel(uint32_t slot) {
  const uint32_t device_index = device_at(slot);
  int descriptor = -1;
  const int error =
      guarded(device_index, sim::Verb::ibv_create_comp_channel, [&](const auto& process) {
        descriptor = Channel::open(process, device_index, Channel::Kind::completion).descriptor;
      });
  return error == 0 ? descriptor : -error;
}

}  // namespace sv::provider
