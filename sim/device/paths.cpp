#include "sim/device/paths.h"

#include "sim/fabric/addresses.h"
#include "sim/fabric/routes.h"
#include "sim/fabric/wire.h"
#include "sim/log/notes.h"
#include "sim/log/sites.h"
#include "sim/os/error.h"

namespace sv::sim {
namespace {

constexpr std::string_view kOtherRun =
    ", which is not on this fabric. If its peer is in another `shadowverbs run`, give both runs "
    "the same --fabric NAME, or on two machines --wire INTERFACE";

// Linux finds a RoCE peer's MAC address when the path is given (ib_resolve_eth_dmac). That of a
// group, or of a link-local address of RoCE v1, follows from the GID.
void resolve_neighbour(const Fabric& fabric, PortId port, const ibv_global_route& route) {
  const IpAddress destination = as_ip(route.dgid);
  if (is_multicast(route.dgid) ||
      (is_link_local(destination) && !is_roce_v2(fabric, port, route.sgid_index))) {
    return;
  }
  const ibv_gid source = gid_of(fabric, port, route.sgid_index).value_or(ibv_gid{});
  if (is_ipv4(source) != is_ipv4(route.dgid)) {
    refuse(EINVAL, "the GID at grh.sgid_index ", route.sgid_index, " (", describe(source),
           ") and grh.dgid (", describe(route.dgid), ") are of different IP families");
  }
  // The unspecified address leads to the machine itself.
  if (destination == IpAddress{}) return;
  const auto refuse_as = [&](int error, std::string_view reason) {
    refuse(error, "grh.dgid is ", describe(route.dgid), reason);
  };
  if (is_beyond_wire(fabric, route.dgid)) {
    if (fabric.config().wire.admits(destination)) return;
    refuse_as(ENETUNREACH, ", which is outside --wire-peers");
  }
  // Beyond its own subnet, it is the router's address that the port asks for.
  if (!is_on_link(fabric, port, destination)) {
    if (fabric.config().rails_are_routed) return;
    refuse_as(ENETUNREACH, concat(", which is outside the subnet of ", describe(fabric, port),
                                  ", and the rails are separate"));
  }
  const auto owner = port_with_gid(fabric, route.dgid);
  if (!owner) refuse_as(ETIMEDOUT, kOtherRun);
  if (!share_rail(fabric, port, owner.value_or(port))) {
    refuse_as(ETIMEDOUT,
              concat(", of ", describe(fabric, owner.value_or(port)),
                     ", which is not on the rail of ", describe(fabric, port),
                     is_link_local(destination) ? "; a link-local GID does not reach another subnet"
                                                : ""));
  }
}

}  // namespace

PortId checked_port(const Fabric& fabric, uint32_t device, uint32_t number) {
  const uint32_t ports = fabric.device(device).ports;
  if (number < 1 || number > ports) {
    refuse(EINVAL, "there is no port ", number, ": the device has ", ports, ", numbered from 1");
  }
  return {static_cast<uint16_t>(device), static_cast<uint8_t>(number)};
}

hw::Path checked_path(const Fabric& fabric, uint32_t device, const ibv_ah_attr& attributes) {
  const PortId port = checked_port(fabric, device, attributes.port_num);
  hw::Path path{.lid = attributes.dlid,
                .port = port.number,
                .service_level = attributes.sl,
                .static_rate = attributes.static_rate,
                .global = attributes.is_global != 0};
  if (!path.global) {
    if (fabric.device(device).link_layer == LinkLayer::infiniband) return path;
    refuse(EINVAL, "an address on a RoCE port needs a GRH: set is_global and grh.dgid");
  }
  const ibv_global_route& route = attributes.grh;
  note_demand(fabric, Demand::gid_entries, route.sgid_index + 1);
  if (!gid_of(fabric, port, route.sgid_index)) {
    // As rdma_get_gid_attr() in Linux.
    refuse(route.sgid_index < gid_table_length(fabric.device(device)) ? ENODATA : EINVAL,
           "grh.sgid_index is ", route.sgid_index, ", and the port has no GID there");
  }
  if (fabric.device(device).is_roce()) resolve_neighbour(fabric, port, route);
  path.gid = route.dgid;
  path.flow_label = route.flow_label;
  path.source_gid_index = route.sgid_index;
  path.hop_limit = route.hop_limit;
  path.traffic_class = route.traffic_class;
  return path;
}

ibv_ah_attr attributes_of(const hw::Path& path) {
  return {
      .grh = {path.gid, path.flow_label, path.source_gid_index, path.hop_limit, path.traffic_class},
      .dlid = path.lid,
      .sl = path.service_level,
      .static_rate = path.static_rate,
      .is_global = path.global,
      .port_num = path.port};
}

void hint_unknown_address(Fabric& fabric, ProcessId owner, PortId port, uint32_t qp,
                          const hw::Path& path) {
  if (is_beyond_wire(fabric, path.gid)) return;
  const bool by_lid = fabric.device(port.device).link_layer == LinkLayer::infiniband &&
                      (!path.global || port_with_gid(fabric, path.gid));
  const auto [other, obstacle] = route_of(fabric, port.device, path);
  note(fabric, {.kind = NoteKind::hint, .owner = owner, .qp = qp},
       concat("QP ", qp, " is aimed at ",
              by_lid ? concat("LID ", Hex{path.lid}) : concat("GID ", describe(path.gid)),
              other ? concat(", which is ", describe(fabric, *other),
                             ". Its packets are lost: ", obstacle)
                    : std::string(kOtherRun)));
}

}  // namespace sv::sim
