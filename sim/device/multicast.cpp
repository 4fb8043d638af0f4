#include "sim/device/multicast.h"

#include <algorithm>

#include "sim/os/error.h"
#include "sim/os/file_lock.h"
#include "sim/os/hash.h"

namespace sv::sim {
namespace {

uint64_t key_of(const ibv_gid& gid) {
  return mix(gid.global.subnet_prefix, gid.global.interface_id) | 1;
}

size_t member_count(const Fabric& fabric, const MulticastGroup& group) {
  return std::ranges::count_if(group.members, [&](const auto& entry) {
    const MulticastMember member = entry;
    return member.owner && fabric.is_alive(member.owner);
  });
}

MulticastGroup* group_of(const Fabric& fabric, const ibv_gid& gid) {
  auto& groups = fabric.header().multicast_groups;
  auto* const found = std::ranges::find_if(
      groups, [key = key_of(gid)](const MulticastGroup& group) { return group.key == key; });
  return found == groups.end() ? nullptr : found;
}

}  // namespace

const MulticastGroup* find_group(const Fabric& fabric, const ibv_gid& gid) {
  return group_of(fabric, gid);
}

void join_group(Fabric& fabric, const Limits& limits, const ibv_gid& gid, MulticastMember member) {
  const os::FileLock lock(fabric.shared_folder().open("multicast.lock", O_RDWR | O_CREAT),
                          "multicast.lock");
  auto& groups = fabric.header().multicast_groups;
  const auto is_unused = [&](const MulticastGroup& group) {
    return member_count(fabric, group) == 0;
  };
  MulticastGroup* group = group_of(fabric, gid);
  if (group == nullptr || is_unused(*group)) {
    if (groups.size() - std::ranges::count_if(groups, is_unused) >=
        std::min<size_t>(limits.max_mcast_grp, groups.size())) {
      refuse(ENOMEM, "the device has its ", limits.max_mcast_grp,
             " multicast groups (max_mcast_grp)");
    }
    if (group == nullptr) group = std::ranges::find_if(groups, is_unused);
    if (group == groups.end()) refuse(ENOMEM, "the table of multicast groups is full");
    group->key = key_of(gid);
  }
  if (member_count(fabric, *group) < limits.max_mcast_qp_attach) {
    for (auto& entry : group->members) {
      MulticastMember old = entry;
      if ((!old.owner || !fabric.is_alive(old.owner)) && entry.compare_exchange_strong(old, member))
        return;
    }
  }
  refuse(ENOMEM, "the group has its ", limits.max_mcast_qp_attach, " QPs (max_mcast_qp_attach)");
}

void leave_group(Fabric& fabric, const ibv_gid& gid, MulticastMember member) {
  MulticastGroup* group = group_of(fabric, gid);
  if (group == nullptr) return;
  for (auto& entry : group->members) {
    MulticastMember expected = member;
    entry.compare_exchange_strong(expected, {});
  }
}

}  // namespace sv::sim
