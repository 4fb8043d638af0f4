// Port counters, under the names that they have in sysfs on real adapters.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace sv::sim {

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

}  // namespace sv::sim
