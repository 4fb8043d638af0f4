// The fabric's file: a header, regions that take memory only once used, then the arenas.
#pragma once

#include <array>
#include <atomic>

#include "sim/config/config.h"
#include "sim/fabric/counters.h"
#include "sim/fabric/device_record.h"
#include "sim/fabric/life_record.h"
#include "sim/fabric/log_records.h"
#include "sim/fabric/process_record.h"
#include "sim/fabric/rule_record.h"

namespace sv::sim {

// What a run can ask the device to record. Each stays on for the life of the fabric.
enum class Recording : uint8_t { events = 1, sites = 2, checks = 4, packets = 8 };

struct NumberPage;

// A block of QP numbers, and the page of its owner that says what each stands for.
struct alignas(8) NumberBlock {
  ProcessId owner;
  Ref<NumberPage> page;
};

struct alignas(8) MulticastMember {
  ProcessId owner;
  hw::Qpn qpn;
};

struct MulticastGroup {
  std::atomic<uint64_t> key;  // a hash of the group's GID
  std::array<std::atomic<MulticastMember>, Limits{}.max_mcast_qp_attach> members;
};

// A packet or a connection message on its way: see sim/net/switch_buffer.h.
struct alignas(4096) SwitchFrame {
  static constexpr uint32_t kBytes = 4096 + 448;

  uint64_t ticket;
  std::atomic<Time> due;  // read also by those who do not hold the slot
  uint32_t length;
  std::array<std::byte, kBytes> bytes;
};
inline constexpr uint32_t kSwitchFrames = 4096;

struct SwitchSlots {
  std::atomic<uint32_t> used;  // the most there have been at once
  std::atomic<uint64_t> tickets;
  std::array<std::atomic<uint64_t>, kSwitchFrames> tags;
  std::array<std::atomic<bool>, kSwitchFrames> has_memory;
};

inline constexpr uint64_t kFabricBytes = uint64_t{8} << 30;
inline constexpr uint64_t kExtentBytes = 256 << 10;
inline constexpr uint32_t kNumbersPerBlock = 1024;

// A FabricConfig, but for its lists.
struct FabricSettings {
  uint64_t seed;
  Schedule schedule;
  double time_scale;
  bool virtual_clock;
  bool rails_are_routed;
  HostNetwork network;
  uint32_t device_count;
  uint32_t host_count;
  WireConfig wire;
};

// What those who share the port of a wire tell each other: see sim/wire/receiver.h.
struct alignas(kCacheLine) WireRecord {
  std::atomic<Time> taken_at;   // when a thread began to take packets; 0 while none does
  std::atomic<Time> polled_at;  // when a program's thread last looked for some
  std::atomic<bool> owes_acks;  // receives have completed whose acknowledgements have yet to leave
  std::atomic<uint64_t> captured_bytes;
  std::atomic<uint64_t> uncaptured;  // packets
};

struct FabricHeader {
  FixedText<63> build;  // first in every release, so that any build can name another's fabric
  uint64_t identity;    // random; addresses are made from it
  FabricSettings settings;
  int32_t supervisor;  // the PID of the command that made it

  // Read on the data path, and seldom written.
  alignas(kCacheLine) std::atomic<uint32_t> recording;
  std::atomic<uint32_t> rules_version;
  std::atomic<uint32_t> impairments;       // not 0 once a port, a device or a path has been cut
  std::atomic<bool> has_links;             // with a rate or a delay
  std::atomic<uint32_t> topology_version;  // of addresses, speeds and what is out
  std::atomic<Time> virtual_now;

  alignas(kCacheLine) std::atomic<Time> first_open;  // 0 until then
  std::atomic<uint32_t> process_slots_used;
  std::atomic<uint32_t> process_orders;
  std::atomic<uint32_t> lives;
  std::atomic<bool> watches_crashes;
  std::atomic<uint32_t> next_number_block;
  std::atomic<uint32_t> rule_slots_used;
  std::atomic<uint32_t> rule_ids;
  std::atomic<uint32_t> outage_changes;
  std::atomic<uint32_t> folds;  // TrafficFolds begun

  WireRecord wire;
  std::array<HostRecord, kMaxHosts> hosts;
  std::array<ProcessSlot, kMaxProcesses> processes;
  std::array<std::atomic<ProcessId>, kFabricBytes / kExtentBytes> extent_owners;
  std::array<std::atomic<NumberBlock>, (1 << 24) / kNumbersPerBlock> number_blocks;
  std::array<MulticastGroup, Limits{}.max_mcast_grp> multicast_groups;
  std::array<std::atomic<uint64_t>, 64> atomic_locks;
  SwitchSlots switch_slots;
  LogHeader log;
};

// The connection manager's fabric-wide tables. Zero at first; it commits what it uses.
struct CmRegion {
  alignas(4096) std::array<std::byte, 16 << 20> bytes;
};

struct FabricLayout {
  FabricHeader header;
  alignas(4096) std::array<DeviceConfig, kMaxDevices> device_configs;
  alignas(4096) std::array<DeviceRecord, kMaxDevices> devices;
  alignas(4096) std::array<ProcessRecord, kMaxProcesses> processes;
  alignas(4096) std::array<RuleRecord, kMaxRules> rules;
  alignas(4096) std::array<LifeRecord, kMaxLives> lives;
  alignas(4096) LogBody log;
  alignas(4096) std::array<SwitchFrame, kSwitchFrames> frames;
  CmRegion cm;
};

inline constexpr uint32_t kFirstExtent = sizeof(FabricLayout) / kExtentBytes + 1;

}  // namespace sv::sim
