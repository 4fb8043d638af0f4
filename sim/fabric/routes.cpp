#include "sim/fabric/routes.h"

#include "sim/fabric/addresses.h"
#include "sim/fabric/interfaces.h"
#include "sim/os/text.h"

namespace sv::sim {
namespace {

std::string_view obstacle_on(const Fabric& fabric, PortId from, PortId to, const hw::Path& path) {
  const DeviceConfig& device = fabric.device(from.device);
  if (!device.can_reach(fabric.device(to.device))) return "it has another link layer or transport";
  if (!are_connected(fabric, from, to)) return "it is on another rail, and the rails are separate";
  // Switches route by LID, and the port then checks the GID.
  if (device.link_layer == LinkLayer::infiniband) {
    return path.lid == lid_of(fabric, to) ? "" : "the path's LID is not that port's";
  }
  const GidType type = gid_type(fabric, from, path.source_gid_index);
  if (type == GidType::none) return "the path's source GID has been removed";
  if (!has_gid(fabric, to, path.gid, type)) return "one GID is of RoCE v1 and the other of v2";
  if (!device.is_roce() || share_rail(fabric, from, to)) return "";
  if (is_link_local(as_ip(path.gid))) return "a link-local GID does not reach another subnet";
  return type == GidType::v1 ? "RoCE v1 does not pass a router to another subnet" : "";
}

}  // namespace

bool is_on_link(const Fabric& fabric, PortId port, const IpAddress& ip) {
  return !fabric.is_cluster() || is_link_local(ip) ||
         std::ranges::any_of(addresses_of(fabric, port),
                             [&](const InterfaceAddress& own) { return own.is_neighbour_of(ip); });
}

Routing route_of(const Fabric& fabric, uint32_t device, const hw::Path& path) {
  const auto owner =
      path.global ? port_with_gid(fabric, path.gid) : port_with_lid(fabric, path.lid);
  if (!owner) return {};
  return {owner, obstacle_on(fabric, {static_cast<uint16_t>(device), path.port}, *owner, path)};
}

std::string describe(const Fabric& fabric, PortId port) {
  return concat(fabric.device_name(port.device), " port ", port.number);
}

}  // namespace sv::sim
