// What a QP waits for, and why a packet went nowhere. These explain, and decide nothing.
#pragma once

#include <cstdint>

namespace sv::sim {

enum class Waiting : uint8_t {
  nothing,
  schedule,
  delay,
  ack,
  rnr,
  fence,
  read_slot,
  peer,
  drained,
  first_message,
  link,
};

enum class DropReason : uint8_t {
  none,
  no_such_address,
  no_such_qp,
  peer_dead,
  peer_not_ready,
  peer_in_error,
  wrong_transport,
  wrong_port,
  wrong_sender,
  wrong_qkey,
  no_receive,
  receive_too_short,
  out_of_sequence,
  refused,
  port_down,
  device_fatal,
  partition,
  injected,
  peer_stuck,
  wrong_gid,
  above_port_mtu,
  wrong_roce_version,
  queue_full,
};

constexpr bool is_injected(DropReason why) {
  return why >= DropReason::port_down && why <= DropReason::injected;
}

}  // namespace sv::sim
