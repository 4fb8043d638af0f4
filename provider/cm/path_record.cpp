#include "provider/cm/path_record.h"

#include <endian.h>

#include "provider/cm/bytes.h"
#include "provider/cm/socket_address.h"
#include "sim/fabric/addresses.h"
#include "sim/os/error.h"

namespace sv::provider::cm {
namespace {

using sim::Fabric;
using sim::cm::Id;
using sim::cm::Route;

// A path record packs a selector above each of its MTU, rate and lifetime.
constexpr uint8_t kSelectorShift = 6;
constexpr uint8_t kValueMask = 0x3f;
constexpr uint8_t kReversibleSinglePath = 0x81;

}  // namespace

ibv_gid local_gid(const Fabric& fabric, const Id& id) {
  return id.has_device ? gid_of(fabric, id.route.local) : ibv_gid{};
}

ibv_gid remote_gid(const Fabric& fabric, const Id& id) {
  return id.state >= sim::cm::State::address_resolved ? gid_of(fabric, id.route.remote) : ibv_gid{};
}

ibv_path_record path_record(const Fabric& fabric, const Id& id) {
  const Route& route = id.route;
  const auto exactly = [](uint8_t value) -> uint8_t {
    return kExactly << kSelectorShift | (value & kValueMask);
  };
  return {.service_id = htobe64(service_id_of(id.passive ? id.claim.endpoint : id.destination)),
          .dgid = remote_gid(fabric, id),
          .sgid = local_gid(fabric, id),
          .dlid = htobe16(lid_of(fabric, route.remote.port)),
          .slid = htobe16(lid_of(fabric, route.local.port)),
          .flowlabel_hoplimit = htobe32(path_of(fabric, route).hop_limit),
          .tclass = route.traffic_class,
          .reversible_numpath = kReversibleSinglePath,
          .pkey = htobe16(sim::kDefaultPkey),
          .qosclass_sl = htobe16(route.service_level),
          .mtu = exactly(route.mtu),
          .rate = exactly(IBV_RATE_100_GBPS),
          .packetlifetime = exactly(route.packet_lifetime)};
}

Route decode_path(std::span<const std::byte> bytes) {
  if (bytes.size() % sizeof(ibv_path_data) != 0) {
    sim::refuse(EINVAL, "the length is not a multiple of sizeof(ibv_path_data)");
  }
  for (; !bytes.empty(); bytes = bytes.subspan(sizeof(ibv_path_data))) {
    const auto data = from_bytes<ibv_path_data>(bytes);
    if (data.flags != kPrimaryPath) continue;
    return {.mtu = static_cast<uint8_t>(
                std::clamp<int>(data.path.mtu & kValueMask, IBV_MTU_256, IBV_MTU_4096)),
            .traffic_class = data.path.tclass,
            .service_level = static_cast<uint8_t>(be16toh(data.path.qosclass_sl) & 0xf),
            .packet_lifetime = static_cast<uint8_t>(data.path.packetlifetime & kValueMask)};
  }
  sim::refuse(EINVAL, "no path has the flags GMP, PRIMARY and BIDIRECTIONAL");
}

}  // namespace sv::provider::cm
