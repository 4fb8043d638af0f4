#include "sim/cm/multicast.h"

#include <endian.h>

#include "sim/cm/faults.h"
#include "sim/cm/qp_attributes.h"
#include "sim/fabric/addresses.h"
#include "sim/faults/actions.h"
#include "sim/os/error.h"
#include "sim/os/hash.h"

namespace sv::sim::cm {
namespace {

constexpr Duration kJoinTimeout = std::chrono::seconds(3);
constexpr uint16_t kMulticastLids = 0xffff - kFirstMulticastLid;

// The mapping of RFC 4391, with the signature that Linux gives the UDP port space.
ibv_gid infiniband_group(const Endpoint& group, PortSpace space, uint64_t unique) {
  constexpr uint64_t kAssigned = 0xff12a01b;
  ibv_gid gid = group.as_gid();
  if (group.is_wildcard()) {
    return {.global = {htobe64(kAssigned << 32 | uint64_t{kDefaultPkey} << 16), htobe64(unique)}};
  }
  const bool is_assigned = (be64toh(gid.global.subnet_prefix) >> 32 & 0xfff0ffff) == 0xff10a01b;
  if (group.family == Family::ib || is_assigned) return gid;

  const bool is_ipv4 = group.family == Family::ipv4;
  const std::array<uint8_t, 6> prefix{0xff,
                                      0x12,
                                      static_cast<uint8_t>(is_ipv4 ? 0x40 : 0x60),
                                      static_cast<uint8_t>(space == PortSpace::udp ? 0x01 : 0x1b),
                                      0xff,
                                      0xff};
  std::ranges::copy(prefix, gid.raw);
  if (is_ipv4) gid.global.interface_id &= htobe64(0x0fffffff);
  return gid;
}

}  // namespace

hw::Path Multicast::path_to(const Id& id, const Endpoint& group) const {
  const Fabric& fabric = ids_.fabric();
  const Attachment local = id.route.local;
  hw::Path path = path_of(fabric, {.local = local, .remote = local});
  if (path.global) {
    path.gid = group.as_gid();
    if (is_ipv4(path.gid) != is_ipv4(gid_of(fabric, local))) {
      path.source_gid_index = attachment_for(fabric, local.port, path.gid).gid_index;
    }
  } else {
    path.global = true;
    path.gid = infiniband_group(group, id.space, uint64_t{ids_.self().value()} << 32 | joins_);
    const uint64_t hash = mix(path.gid.global.subnet_prefix, path.gid.global.interface_id);
    path.lid = static_cast<uint16_t>(kFirstMulticastLid + hash % kMulticastLids);
  }
  if (!is_multicast(path.gid)) refuse(EINVAL, describe(group), " is not a multicast address");
  return path;
}

uint32_t Multicast::join(Id& id, const Endpoint& group, uint64_t uid) {
  const Fabric& fabric = ids_.fabric();
  require_device(id);
  require(id, {State::bound, State::address_resolved});
  if (!id.is_datagram())
    refuse(EINVAL, "multicast needs a datagram port space, such as RDMA_PS_UDP");
  const DeviceConfig& device = fabric.device(id.route.local.port.device);
  if (!device.capabilities.multicast) refuse(EOPNOTSUPP, device.name.view(), " has no multicast");

  const uint32_t handle = ++joins_;
  Outcome outcome{{.type = EventType::multicast_join,
                   .parameters = {.qpn = hw::Qpn(hw::Qpn::kMulticast), .qkey = qkey_of(id)},
                   .path = path_to(id, group),
                   .subject = handle,
                   .group_uid = uid}};
  const auto fail = [&](int error, std::string_view reason) {
    outcome = {
        {.type = EventType::multicast_error, .status = -error, .subject = handle, .group_uid = uid},
        concat("for ", describe(group), ", ", reason)};
  };

  Time due = fabric.now();
  if (!fabric.config().allows(Allowance::instant_resolution)) due += kResolvingTime;
  const Firing rule =
      ask_rules(process_, CmMessage::join, Direction::out, {.identity = ids_.identity_of(id)});
  if (rule && rule->action == Action::delay) due += rule->duration.value_or(Duration{});
  if (rule && rule->action == Action::fail) {
    fail(ENETUNREACH, injected_by(*rule).text);
  } else if (rule && rule->action == Action::drop) {
    fail(ETIMEDOUT, "a rule dropped the request");
    due += fabric.scaled(kJoinTimeout);
  } else if (!fabric.is_active(id.route.local.port)) {
    fail(ENETDOWN, "the port is down");
  }
  id.memberships.push_back({.handle = handle});
  members_[handle] = &id;
  pending_.emplace(due, std::move(outcome));
  return handle;
}

uint32_t Multicast::leave(const Channel& channel, uint32_t handle) {
  const auto member = members_.find(handle);
  if (member == members_.end()) refuse(ENOENT, "there is no such membership");
  Id& id = *member->second;
  if (id.channel != &channel) refuse(EINVAL, "the membership's id is on another channel");
  members_.erase(member);
  ids_.withdraw(id, [&](const IdEvent& event) { return event.is_of_membership(handle); });
  const auto membership = std::ranges::find(id.memberships, handle, &Membership::handle);
  const uint32_t events_reported = membership->events_reported;
  id.memberships.erase(membership);
  return events_reported;
}

void Multicast::leave_all(Id& id) {
  while (!id.memberships.empty()) leave(*id.channel, id.memberships.back().handle);
}

void Multicast::report_due(Time now) {
  while (!pending_.empty() && next_deadline() <= now) {
    const Outcome outcome = std::move(pending_.extract(pending_.begin()).mapped());
    const auto member = members_.find(outcome.event.subject);
    if (member == members_.end() || member->second->state == State::removed) continue;
    if (outcome.reason.empty()) {
      ids_.report(*member->second, outcome.event);
    } else {
      ids_.report_failure(*member->second, outcome.event, outcome.reason, true);
    }
  }
}

}  // namespace sv::sim::cm
