#include "sim/fabric/reaper.h"

#include <algorithm>
#include <filesystem>

#include "sim/fabric/directory.h"
#include "sim/os/text.h"

namespace sv::sim {
namespace {

bool has_live_accessor(const Fabric& fabric, ProcessId id) {
  return std::ranges::any_of(fabric.process(id).accesses, [&](const AccessSlot& slot) {
    const ProcessId accessor(slot.state & AccessSlot::kAccessorMask);
    return accessor && fabric.is_alive(accessor);
  });
}

void remove_files(const Fabric& fabric, ProcessId id) {
  const std::string prefix = channel_prefix(id);
  const os::Uncancellable uncancellable;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(fabric.shared_folder().path(), error), end;
       entry != end; entry.increment(error)) {
    if (entry->path().filename().native().starts_with(prefix)) unlink(entry->path().c_str());
  }
}

void unlist_qps(Fabric& fabric, ProcessId id) {
  const TrafficFold traffic(fabric, id);
  for_each_qp(
      fabric, [&](ProcessId, QpContext& qp) { traffic.fold(qp); }, id);
  for (auto& block : fabric.header().number_blocks) {
    if (block.load().owner == id) block = NumberBlock{};
  }
}

void release(Fabric& fabric, ProcessId id) {
  FabricHeader& header = fabric.header();
  unlist_qps(fabric, id);
  for (MulticastGroup& group : header.multicast_groups) {
    for (auto& entry : group.members) {
      if (MulticastMember member = entry; member.owner == id) {
        entry.compare_exchange_strong(member, {});
      }
    }
  }
  for (size_t extent = kFirstExtent; extent < header.extent_owners.size(); ++extent) {
    if (header.extent_owners[extent] != id) continue;
    fabric.discard(fabric.address_of(extent * kExtentBytes), kExtentBytes);
    header.extent_owners[extent] = ProcessId{};
  }
  remove_files(fabric, id);
}

}  // namespace

std::string channel_prefix(ProcessId owner) { return concat("process-", owner.value(), "-"); }

bool try_take(pthread_mutex_t& mutex) {
  const int result = pthread_mutex_trylock(&mutex);
  if (result == EOWNERDEAD) pthread_mutex_consistent(&mutex);
  return result == 0 || result == EOWNERDEAD;
}

void reap_dead(Fabric& fabric) {
  fabric.for_each_process([&](ProcessId id) {
    ProcessSlot& slot = fabric.header().processes[id.slot()];
    if (fabric.is_alive(id) || has_live_accessor(fabric, id) || !try_take(slot.reaping)) return;
    if (slot.registered == id) {
      release(fabric, id);
      slot.registered = ProcessId{};
    }
    pthread_mutex_unlock(&slot.reaping);
  });
}

}  // namespace sv::sim
