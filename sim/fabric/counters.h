// Port counters, under the names that they have in sysfs on real adapters.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string_view>

#include "sim/fabric/ids.h"

namespace sv::sim {

class Fabric;

enum class Counter : uint8_t {
  port_xmit_data,
  port_xmit_packets,
  port_rcv_data,
  port_rcv_packets,
  rx_write_requests,
  rx_read_requests,
  rx_atomic_requests,
  multicast_xmit_packets,
  multicast_rcv_packets,
  port_rcv_errors,
  port_xmit_discards,
  link_downed,
  out_of_buffer,
  out_of_sequence,
  duplicate_request,
  packet_seq_err,
  implied_nak_seq_err,
  rnr_nak_retry_err,
  local_ack_timeout_err,
  req_cqe_error,
  req_remote_access_errors,
  req_remote_invalid_request,
  resp_cqe_error,
  resp_local_length_error,
  resp_remote_access_errors,
  qkey_violations,
};

struct CounterInfo {
  std::string_view name;
  std::string_view folder;  // under ports/N/ in sysfs
  uint64_t unit = 1;        // the file shows the count divided by this: data is in 4-byte words
};

inline constexpr auto kCounters = std::to_array<CounterInfo>({
    {"port_xmit_data", "counters", 4},
    {"port_xmit_packets", "counters"},
    {"port_rcv_data", "counters", 4},
    {"port_rcv_packets", "counters"},
    {"rx_write_requests", "hw_counters"},
    {"rx_read_requests", "hw_counters"},
    {"rx_atomic_requests", "hw_counters"},
    {"multicast_xmit_packets", "counters"},
    {"multicast_rcv_packets", "counters"},
    {"port_rcv_errors", "counters"},
    {"port_xmit_discards", "counters"},
    {"link_downed", "counters"},
    {"out_of_buffer", "hw_counters"},
    {"out_of_sequence", "hw_counters"},
    {"duplicate_request", "hw_counters"},
    {"packet_seq_err", "hw_counters"},
    {"implied_nak_seq_err", "hw_counters"},
    {"rnr_nak_retry_err", "hw_counters"},
    {"local_ack_timeout_err", "hw_counters"},
    {"req_cqe_error", "hw_counters"},
    {"req_remote_access_errors", "hw_counters"},
    {"req_remote_invalid_request", "hw_counters"},
    {"resp_cqe_error", "hw_counters"},
    {"resp_local_length_error", "hw_counters"},
    {"resp_remote_access_errors", "hw_counters"},
    {"qkey_violations", "hw_counters"},
});
static_assert(kCounters.size() == static_cast<size_t>(Counter::qkey_violations) + 1);

// The first few counters move with every message, so each side of a QP keeps its own under a lock
// that it holds anyway. They join the port's when the QP goes.
struct Traffic {
  static constexpr size_t kCount = static_cast<size_t>(Counter::rx_atomic_requests) + 1;

  void add(Counter counter, uint64_t amount) {
    auto& count = counts[static_cast<size_t>(counter)];
    count.store(count.load(std::memory_order_relaxed) + amount, std::memory_order_relaxed);
  }

  std::array<std::atomic<uint64_t>, kCount> counts;
};

// Indexed by Counter. Data is in bytes of payload.
using CounterValues = std::array<uint64_t, kCounters.size()>;

struct QpContext;

void count(Fabric& fabric, PortId port, Counter counter, uint64_t amount = 1);

// Moves the counts of QPs to their ports. A reader does not trust what it sees while
// one of these lives, so a QP may also leave the directory meanwhile.
class TrafficFold {
 public:
  // `marked` is the caller, or the dead process that it clears up after: the mark goes with either.
  TrafficFold(Fabric& fabric, ProcessId marked);
  TrafficFold(const TrafficFold&) = delete;
  TrafficFold& operator=(const TrafficFold&) = delete;
  ~TrafficFold();

  void fold(QpContext& qp) const;

 private:
  Fabric& fabric_;
  const ProcessId marked_;
};

// They never go back, and a message whose receive has completed counts as received. It waits half a
// second at most for that, since a process may be stopped in the middle of counting.
CounterValues read_counters(Fabric& fabric, PortId port);

}  // namespace sv::sim
