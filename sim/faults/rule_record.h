#pragma once

#include <atomic>

#include "sim/fabric/ids.h"
#include "sim/faults/rule.h"

namespace sv::sim {

// The conditions of a match, in the order in which they are tried.
enum class Condition : uint8_t {
  on,
  device,
  process,
  qp,
  qp_type,
  kind,  // verb, packet kind, connection message or queue
  opcode,
  signaled,
  site,
  wr_id_or_length,
  selector,
};

// A rule in shared memory.
struct RuleRecord {
  std::atomic<uint32_t> id;  // from 1, by order of arming; 0 while the slot is free
  Time armed_at;
  Rule rule;

  std::atomic<Condition> furthest;  // no event has yet passed this one
  std::atomic<uint64_t> matched;
  std::atomic<uint64_t> fired;

  // Counts the orders that every process is to carry out on its own objects.
  std::atomic<uint32_t> orders;
  std::atomic<uint8_t> ordered_device;  // of the party that fired it, unless time did

  // What it has cut, while `ends_at` is not 0.
  std::atomic<Time> ends_at;
  std::atomic<uint32_t> silenced_process;  // the order of the one that fired a host_down
};

}  // namespace sv::sim
