// Device memory: bytes that the program reaches only by copying, or through a zero-based region.
#include <cstring>

#include "provider/verbs/core/guard.h"
#include "provider/verbs/memory/region.h"
#include "provider/verbs/tables.h"

namespace sv::provider {
namespace {

using sim::Verb;

class DeviceMemory final : public ObjectOf<DeviceMemory, abi::verbs_dm> {
 public:
  static constexpr std::string_view kKind = "device memory block";

  DeviceMemory(Context& context, uint32_t length)
      : ObjectOf(context, sim::Resource::device_memory, length),
        length_(length),
        bytes_(process().arena(), length) {}

  std::byte* at(uint64_t offset, size_t length) {
    if (offset > length_ || length > length_ - offset) {
      sim::refuse(EINVAL, length, " bytes at offset ", offset, " do not lie in its ", length_);
    }
    return &*bytes_ + offset;
  }

 private:
  const uint32_t length_;
  const sim::Shared<std::byte> bytes_;  // in the fabric, where a peer can map it
};

template <class Copy>
int copy(ibv_dm* dm, Verb verb, uint64_t offset, size_t length, Copy copy_at) {
  return perform(dm->context, verb, [&](Context& context) {
    const Use<DeviceMemory> memory = context.use_own<DeviceMemory>(dm);
    if (offset % 4 != 0 || length % 4 != 0) {
      sim::refuse(EINVAL, "device memory is copied in 4-byte words, and this is ", length,
                  " bytes at offset ", offset);
    }
    copy_at(memory->at(offset, length));
  });
}

int copy_to(ibv_dm* dm, uint64_t offset, const void* source, size_t length) {
  return copy(dm, Verb::ibv_memcpy_to_dm, offset, length,
              [&](std::byte* place) { std::memcpy(place, source, length); });
}

int copy_from(void* target, ibv_dm* dm, uint64_t offset, size_t length) {
  return copy(dm, Verb::ibv_memcpy_from_dm, offset, length,
              [&](const std::byte* place) { std::memcpy(target, place, length); });
}

ibv_dm* alloc_dm(ibv_context* shown, ibv_alloc_dm_attr* request) {
  return create(shown, Verb::ibv_alloc_dm, [&](Context& context) {
    context.require(&sim::Capabilities::device_memory, "device_memory");
    require_known(request->comp_mask, 0, "comp_mask");
    const uint32_t most = context.config().limits.max_dm_size;
    if (request->length == 0 || request->length > most) {
      sim::refuse(EINVAL, "the length is ", request->length, ", and must be from 1 to ", most);
    }
    auto& memory = context.make<DeviceMemory>(static_cast<uint32_t>(request->length));
    memory.shown() = {{.context = shown, .memcpy_to_dm = copy_to, .memcpy_from_dm = copy_from},
                      memory.handle()};
    return &memory.shown().dm;
  });
}

ibv_mr* reg_dm_mr(ibv_pd* pd, ibv_dm* dm, uint64_t offset, size_t length, unsigned access) {
  return create(pd->context, Verb::ibv_reg_dm_mr, [&](Context& context) {
    const Use<DeviceMemory> memory = context.use_own<DeviceMemory>(dm);
    check_access(context, access);
    if ((access & (IBV_ACCESS_ZERO_BASED | IBV_ACCESS_ON_DEMAND)) != IBV_ACCESS_ZERO_BASED) {
      sim::refuse(EINVAL,
                  "a region of device memory needs IBV_ACCESS_ZERO_BASED, and is not paged");
    }
    const sim::Region region{.access = access,
                             .length = length,
                             .address = reinterpret_cast<uint64_t>(memory->at(offset, length))};
    return &context
                .make<Region>(context.use<Pd>(pd), region, Use<Object>(memory->shared_from_this()))
                .shown()
                .mr;
  });
}

}  // namespace

void add_device_memory_verbs(abi::Ops& ops) {
  ops.alloc_dm = alloc_dm;
  ops.free_dm = destroy<DeviceMemory, Verb::ibv_free_dm>;
  ops.reg_dm_mr = reg_dm_mr;
}

}  // namespace sv::provider
