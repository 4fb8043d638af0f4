// A fabric: the shared memory that stands in for adapters and the wires between them.
#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "sim/fabric/layout.h"
#include "sim/fabric/shared_folder.h"

namespace sv::sim {

inline constexpr const char* kFabricVariable = "SHADOWVERBS_FABRIC_DIR";

// One mapping of a fabric. All that can fail throws sim::Error.
class Fabric {
 public:
  // `folder` must exist and be private. The file appears whole or not at all; EEXIST if it is
  // there.
  static std::unique_ptr<Fabric> create(const std::string& folder, const FabricConfig& config);
  // ENOENT if there is none; EACCES if it is another user's; EPROTO if another build made it.
  static std::unique_ptr<Fabric> open(const std::string& folder);

  Fabric(const Fabric&) = delete;
  Fabric& operator=(const Fabric&) = delete;
  ~Fabric();

  const std::string& folder() const { return folder_; }
  const SharedFolder& shared_folder() const { return shared_folder_; }
  os::Descriptor open_memory() const;
  FabricLayout& layout() const { return *reinterpret_cast<FabricLayout*>(base_); }
  FabricHeader& header() const { return layout().header; }
  const FabricConfig& config() const { return config_; }
  // As it was given, before `chaos` drew from it.
  FabricConfig given_config() const;
  const DeviceConfig& device(uint32_t index) const { return config_.devices[bounded(index)]; }
  const Behaviour& behaviour(uint32_t index) const { return device(index).behaviour; }

  bool is_cluster() const { return !config_.hosts.empty(); }
  bool has_wire() const { return has_wire_; }
  bool has_namespaces() const { return is_cluster() && config_.network == HostNetwork::namespaces; }
  uint32_t host_of(uint32_t device_index) const { return device(device_index).placement.host; }
  // Its place among its host's devices.
  uint32_t slot_of(uint32_t device_index) const {
    return (device_index - host(host_of(device_index)).config.first_device) % kMaxHostDevices;
  }
  // A fabric without hosts has one, with no name.
  HostRecord& host(uint32_t index) const { return header().hosts[index % kMaxHosts]; }
  std::string_view host_name(uint32_t index) const { return host(index).config.name.view(); }
  std::optional<uint32_t> find_host(std::string_view name) const;
  // After "HOST/" if there are hosts.
  std::string device_name(uint32_t index) const;

  // The host that this process is on: the first, unless it is told another.
  void settle_on(uint32_t host_index);
  uint32_t own_host_index() const { return own_host_index_; }
  const HostConfig& own_host() const { return own_host_; }
  PortId first_own_port() const { return {static_cast<uint16_t>(own_host_.first_device)}; }

  // Tells those who copy addresses or routes that some have changed.
  void announce_topology() const;
  uint16_t first_lid() const { return first_lid_; }

  Time now() const;
  // A protocol timeout, shortened by time_scale.
  Duration scaled(Duration timeout) const;

  void record(Recording what);
  bool records(Recording what) const {
    return (header().recording.load(std::memory_order_relaxed) & static_cast<uint32_t>(what)) != 0;
  }
  bool is_recording() const { return header().recording.load(std::memory_order_relaxed) != 0; }
  // No rule was ever armed and nothing is recorded: the one branch that the data path pays.
  bool is_plain() const {
    return (header().recording.load(std::memory_order_relaxed) |
            header().rules_version.load(std::memory_order_relaxed)) == 0;
  }

  bool has_links() const { return header().has_links.load(std::memory_order_relaxed); }

  DeviceRecord& record_of(uint32_t device) const { return layout().devices[bounded(device)]; }
  PortRecord& port(PortId id) const {
    return record_of(id.device).ports[(id.number - 1U) % kMaxPorts];
  }
  template <class Test>
  std::optional<PortId> find_port(Test test) const {
    for (uint32_t index = 0; index < config_.device_count(); ++index) {
      for (uint32_t number = 1; number <= device(index).ports; ++number) {
        const PortId id{static_cast<uint16_t>(index), static_cast<uint8_t>(number)};
        if (test(id)) return id;
      }
    }
    return std::nullopt;
  }
  template <class Visitor>
  void for_each_port(Visitor visit) const {
    find_port([&](PortId id) {
      visit(id);
      return false;
    });
  }
  bool is_fatal(uint32_t device) const { return record_of(device).outages != 0; }
  bool is_removed(uint32_t device) const {
    return (record_of(device).outages & DeviceRecord::kRemoved) != 0;
  }
  bool is_active(PortId id) const { return !port(id).down && !is_fatal(id.device); }

  // False once the process has exited, been killed, called exec or closed its last device.
  bool is_alive(ProcessId id) const {
    const ProcessSlot& slot = header().processes[id.slot()];
    return slot.is_held() && slot.registered.load() == id;
  }
  ProcessRecord& process(ProcessId id) const {
    return at_offset<ProcessRecord>(offsetof(FabricLayout, processes) +
                                    id.slot() * sizeof(ProcessRecord));
  }
  // Calls `visit(ProcessId)` for each, the dead that are not yet cleared up included.
  template <class Visitor>
  void for_each_process(Visitor visit) const {
    const uint32_t used = std::min(header().process_slots_used.load(), kMaxProcesses);
    for (uint32_t slot = 0; slot < used; ++slot) {
      if (const ProcessId id = header().processes[slot].registered) visit(id);
    }
  }
  // Makes the service thread of a process look at its timers, rules and hooks.
  void wake(ProcessId id) const;
  void wake_all() const;

  // A damaged reference leads to scratch memory, not out of the mapping.
  template <class T>
  T& at_offset(uint64_t offset) const {
    static_assert(sizeof(T) <= kLargestObject);
    if (offset > checked_bytes_.load(std::memory_order_relaxed)) [[unlikely]] {
      return *reinterpret_cast<T*>(beyond_checked(offset));
    }
    return *reinterpret_cast<T*>(base_ + offset);
  }
  template <class T>
  T& at(Ref<T> ref) const {
    return at_offset<T>(ref.offset());
  }
  // `count` items of `stride` bytes, checked once for all. If they do not all lie in the file,
  // `count` becomes 1 and that item is scratch memory.
  std::byte* array_at(uint64_t offset, uint32_t& count, uint32_t stride) const {
    const uint64_t last = std::max(offset, offset + uint64_t{count - 1} * stride);
    if (last > checked_bytes_.load(std::memory_order_relaxed)) [[unlikely]] {
      std::byte* const found = beyond_checked(last);
      if (found != base_ + last) {
        count = 1;
        return found;
      }
    }
    return base_ + offset;
  }
  uint64_t offset_of(const void* address) const {
    return static_cast<const std::byte*>(address) - base_;
  }

  // Takes the memory now, so that running out is ENOMEM here and not SIGBUS later.
  void commit(const void* address, size_t bytes) const;
  // Gives it back to the system; it reads as zero afterwards.
  void discard(const void* address, size_t bytes) const;
  std::byte* address_of(uint64_t offset) const { return base_ + offset; }
  std::string file() const { return folder_ + "/fabric"; }

 private:
  static constexpr size_t kLargestObject = 64 << 10;

  Fabric(std::string folder, int descriptor);
  void read_config();
  uint32_t bounded(uint32_t device) const { return std::min(device, last_device_); }
  [[gnu::cold]] std::byte* beyond_checked(uint64_t offset) const;

  std::string folder_;
  SharedFolder shared_folder_{folder_};
  std::byte* base_;
  uint64_t inode_ = 0;
  // The file only grows, and reaches at least kLargestObject past this.
  mutable std::atomic<uint64_t> checked_bytes_ = sizeof(FabricLayout);
  FabricConfig config_;  // a copy that other processes cannot damage
  uint32_t last_device_ = 0;
  bool has_wire_ = false;
  uint16_t first_lid_ = 0;
  uint32_t own_host_index_ = 0;
  HostConfig own_host_;
};

// The slots in use, free ones among them.
inline std::span<RuleRecord> rule_records(const Fabric& fabric) {
  return std::span(fabric.layout().rules)
      .first(std::min(fabric.header().rule_slots_used.load(), kMaxRules));
}

}  // namespace sv::sim
