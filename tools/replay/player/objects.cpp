#include "tools/replay/player/objects.h"

#include <fcntl.h>
#include <netinet/in.h>

#include "sim/os/hash.h"
#include "tools/replay/player/failure.h"

namespace sv::tools::replay {
namespace {

ibv_context* open_device(const std::string& name) {
  int count = 0;
  const std::unique_ptr<ibv_device*, void (*)(ibv_device**)> list(ibv_get_device_list(&count),
                                                                  ibv_free_device_list);
  std::string others;
  for (ibv_device* device : std::span(list.get(), list ? count : 0)) {
    if (name == device->name) return check_made("ibv_open_device", ibv_open_device(device));
    others += std::string(" ") + device->name;
  }
  throw Error("there is no device " + name + "; libibverbs finds" +
              (others.empty() ? " none" : others));
}

ibv_port_attr query_port(ibv_context* context, uint8_t port) {
  ibv_port_attr attributes{};
  check_call("ibv_query_port", ibv_query_port(context, port, &attributes));
  return attributes;
}

}  // namespace

std::span<uint8_t> Region::part(uint64_t offset, uint64_t length) {
  if (offset > bytes.size() || length > bytes.size() - offset) {
    throw Error(std::to_string(length) + " bytes at offset " + std::to_string(offset) +
                " do not lie within a region of " + std::to_string(bytes.size()));
  }
  return std::span(bytes).subspan(offset, length);
}

void fill_as_new(std::span<uint8_t> bytes, const std::string& region, uint64_t offset) {
  uint64_t word = 0;
  for (size_t index = 0; index < bytes.size(); ++index) {
    const uint64_t place = offset + index;
    if (index == 0 || place % 8 == 0) word = sim::mix(sim::hash_text(region), place / 8);
    bytes[index] = static_cast<uint8_t>(word >> place % 8 * 8);
  }
}

void stop_blocking(int descriptor) {
  fcntl(descriptor, F_SETFL, fcntl(descriptor, F_GETFL) | O_NONBLOCK);
}

ibv_context* Objects::context(uint32_t device) {
  Owned<ibv_context>& context = contexts_[device];
  if (!context) {
    context.reset(open_device(world.device_name(device)));
    stop_blocking(context->async_fd);
  }
  return context.get();
}

ibv_pd* Objects::pd(const step::Home& home) {
  Owned<ibv_pd>& pd = pds_[{home.device, home.pd}];
  if (!pd) pd.reset(check_made("ibv_alloc_pd", ibv_alloc_pd(context(home.device))));
  return pd.get();
}

// The last IPv4 entry, since RoCEv2's come after RoCEv1's; or else the first of all.
int Objects::gid_index(uint32_t device, uint8_t port) {
  if (gid_index_) return static_cast<int>(*gid_index_);
  constexpr int kSearched = 16;
  const int count = std::min(query_port(context(device), port).gid_tbl_len, kSearched);
  for (int index = count - 1; index > 0; --index) {
    ibv_gid gid{};
    if (ibv_query_gid(context(device), port, index, &gid) == 0 &&
        IN6_IS_ADDR_V4MAPPED(reinterpret_cast<in6_addr*>(gid.raw))) {
      return index;
    }
  }
  return 0;
}

ibv_ah_attr Objects::path(const Qp& from, const Qp& to) {
  const ibv_port_attr target = query_port(context(to.device), to.port);
  ibv_ah_attr path{.dlid = target.lid, .port_num = from.port};
  if (target.link_layer == IBV_LINK_LAYER_ETHERNET) {
    path.is_global = 1;
    path.grh.hop_limit = 64;
    path.grh.sgid_index = gid_index(from.device, from.port);
    check_call("ibv_query_gid", ibv_query_gid(context(to.device), to.port,
                                              gid_index(to.device, to.port), &path.grh.dgid));
  }
  return path;
}

ibv_ah* Objects::address(const Qp& from, const Qp& to) {
  Owned<ibv_ah>& address = addresses_[{from.handle->pd, from.port, to.device, to.port}];
  if (!address) {
    ibv_ah_attr attributes = path(from, to);
    address.reset(check_made("ibv_create_ah", ibv_create_ah(from.handle->pd, &attributes)));
  }
  return address.get();
}

}  // namespace sv::tools::replay
