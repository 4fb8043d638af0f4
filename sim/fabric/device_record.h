// What can change of hosts, devices and ports while a fabric lives.
#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <atomic>

#include "sim/config/config.h"
#include "sim/fabric/counters.h"

namespace sv::sim {

// InfiniBand's and iWARP's GIDs count as v1, as in Linux.
enum class GidType : uint8_t { none, v1, v2 };

struct GidEntry {
  ibv_gid gid;
  std::atomic<GidType> type;  // written last
};

struct PortAddress {
  InterfaceAddress address;
  std::atomic<bool> is_present;  // written last
  uint32_t removed_by;           // a rule's id
  uint8_t gid_types;             // a bit for each GidType that it has an entry of
  uint8_t next_gid_index;        // after those that it last had
};

struct PortRecord {
  std::atomic<bool> down;
  std::atomic<uint8_t> speed;
  std::atomic<uint8_t> width;
  std::atomic<uint64_t> rate;
  std::atomic<Time> egress_free_at;
  std::atomic<Time> ingress_free_at;

  FixedText<15> netdev;
  uint32_t netdev_index;
  std::atomic<uint32_t> address_count;
  std::array<PortAddress, kMaxAddresses + 2> addresses;
  std::array<GidEntry, kMaxGidSlots + kMaxAddresses> gids;
  std::array<std::atomic<uint64_t>, kCounters.size()> counters;
};

struct DeviceRecord {
  enum Outage : uint8_t { kFatal = 1, kResetting = 2, kRemoved = 4 };

  std::atomic<uint8_t> outages;
  std::atomic<uint32_t> failures;  // each has cost it its QPs
  std::atomic<uint32_t> removals;  // and each of these its open contexts too
  std::array<PortRecord, kMaxPorts> ports;
};

struct HostRecord {
  HostConfig config;
  std::atomic<bool> has_crashed;
  std::atomic<bool> is_frozen;
  std::atomic<uint32_t> crashes;
};

constexpr uint32_t index_of(PortId port) { return port.device * kMaxPorts + port.number - 1U; }

class PortSet {
 public:
  bool has(PortId port) const { return (word(port) & bit(port)) != 0; }
  void add(PortId port) {
    if (!has(port)) word(port) |= bit(port);
  }
  void remove(PortId port) { word(port) &= ~bit(port); }
  void clear() {
    for (auto& each : words_) each = 0;
  }

 private:
  static uint64_t bit(PortId port) { return uint64_t{1} << index_of(port) % 64; }
  std::atomic<uint64_t>& word(PortId port) const {
    return words_[index_of(port) / 64 % words_.size()];
  }

  mutable std::array<std::atomic<uint64_t>, kMaxDevices * kMaxPorts / 64> words_;
};

}  // namespace sv::sim
