#pragma once

#include <array>
#include <atomic>

#include "sim/config/rule.h"
#include "sim/fabric/device_record.h"

namespace sv::sim {

// The conditions of a match, in the order in which they are tried.
enum class Condition : uint8_t {
  on,
  device,
  port,
  peer,
  process,
  rank,
  qp,
  qp_type,
  kind,  // verb, packet kind, connection message or queue
  qp_state,
  opcode,
  signaled,
  site,
  wr_id_or_length,
  selector,
};

// A rule in shared memory. Once armed, it is changed only under a RuleHold.
struct RuleRecord {
  std::atomic<uint32_t> id;  // from 1, by order of arming; 0 once it is removed
  std::atomic<uint32_t> holds;
  Time armed_at;
  Rule rule;

  std::atomic<Condition> furthest;  // no event has yet passed this one
  std::atomic<uint64_t> matched;
  std::atomic<uint64_t> fired;
  std::atomic<uint32_t> beaten_by;  // the rule that last fired in its place
  std::atomic<uint64_t> claimed;    // of the firings that a whole run shares

  PortSet touched;  // where it has ever fired or acted

  // Counts the broadcasts that every process is to carry out on its own objects.
  std::atomic<uint32_t> broadcasts;
  std::atomic<uint16_t> broadcast_device;  // of the party that fired it, unless time did

  // What it has cut, while `ends_at` is not 0.
  std::atomic<Time> ends_at;
  PortSet held;
  std::atomic<uint32_t> silenced_count;
  std::array<std::atomic<uint32_t>, 64>
      silenced;  // the latest processes to fire a host_down, by order

  void renew(const Rule& next, Time now) {
    armed_at = now;
    rule = next;
    furthest = Condition::on;
    beaten_by = 0;
    matched = fired = claimed = 0;
    held.clear();
    touched.clear();
    broadcasts = silenced_count = 0;
    broadcast_device = 0;
    for (auto& process : silenced) process = 0;
    ends_at = Time{};
  }
};

// A rule may be removed while it fires. This keeps its slot from going to another rule meanwhile.
class RuleHold {
 public:
  RuleHold(RuleRecord& record, uint32_t id) : record_(record), id_(id) { ++record_.holds; }
  RuleHold(const RuleHold&) = delete;
  RuleHold& operator=(const RuleHold&) = delete;
  ~RuleHold() { --record_.holds; }

  // If it is false at first, the slot may already be another rule's.
  bool is_armed() const { return id_ != 0 && record_.id == id_; }
  uint32_t id() const { return id_; }
  RuleRecord& record() const { return record_; }

 private:
  RuleRecord& record_;
  const uint32_t id_;
};

}  // namespace sv::sim
