// The message that a stepped sender sends.
#pragma once

#include "fixture/buffer.h"

namespace sv::stress {

inline constexpr uint32_t kLongestFitting = 300;

struct Shape {
  const char* name;
  ibv_qp_type type;  // the sender's
  bool shares_receives;
  ibv_wr_opcode opcode;
  uint32_t length;

  bool is_refused() const { return length > kLongestFitting; }
  bool is_atomic() const { return opcode == IBV_WR_ATOMIC_FETCH_AND_ADD; }
  bool takes_receive() const {
    return !is_atomic() && opcode != IBV_WR_RDMA_WRITE && opcode != IBV_WR_RDMA_READ;
  }
  fixture::Bytes payload() const { return fixture::Bytes(length, 0xab); }
};

// What the sender needs to know of its target.
struct Address {
  uint32_t qpn;
  uint32_t srq_number;
  uint32_t window_key;
  fixture::Remote area;
};

}  // namespace sv::stress
