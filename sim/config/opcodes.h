// The properties of each opcode, in one table.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <string_view>

#include "hardware/formats.h"

namespace sv::sim {

enum class Transfer : uint8_t { send, write, read, atomic, local };

// Older headers lack these two; their values are ABI.
inline constexpr uint32_t kWrAtomicWrite = 15;
inline constexpr uint32_t kWcAtomicWrite = 9;

struct OpcodeInfo {
  std::string_view name;
  uint32_t wr_opcode;
  uint32_t wc_opcode;
  Transfer transfer;
  uint32_t remote_access;  // the right that the target's QP and region must give
  bool takes_receive;
  bool on_uc;
  bool on_ud;

  // The responder answers with data, which lands in the WR's own buffers.
  constexpr bool fetches() const {
    return transfer == Transfer::read || transfer == Transfer::atomic;
  }
};

inline constexpr std::array<OpcodeInfo, hw::kOpcodeCount> kOpcodes{{
    {"SEND", IBV_WR_SEND, IBV_WC_SEND, Transfer::send, 0, true, true, true},
    {"SEND_WITH_IMM", IBV_WR_SEND_WITH_IMM, IBV_WC_SEND, Transfer::send, 0, true, true, true},
    {"SEND_WITH_INV", IBV_WR_SEND_WITH_INV, IBV_WC_SEND, Transfer::send, 0, true, true, false},
    {"RDMA_WRITE", IBV_WR_RDMA_WRITE, IBV_WC_RDMA_WRITE, Transfer::write, IBV_ACCESS_REMOTE_WRITE,
     false, true, false},
    {"RDMA_WRITE_WITH_IMM", IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WC_RDMA_WRITE, Transfer::write,
     IBV_ACCESS_REMOTE_WRITE, true, true, false},
    {"RDMA_READ", IBV_WR_RDMA_READ, IBV_WC_RDMA_READ, Transfer::read, IBV_ACCESS_REMOTE_READ, false,
     false, false},
    {"ATOMIC_CMP_AND_SWP", IBV_WR_ATOMIC_CMP_AND_SWP, IBV_WC_COMP_SWAP, Transfer::atomic,
     IBV_ACCESS_REMOTE_ATOMIC, false, false, false},
    {"ATOMIC_FETCH_AND_ADD", IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_WC_FETCH_ADD, Transfer::atomic,
     IBV_ACCESS_REMOTE_ATOMIC, false, false, false},
    {"ATOMIC_WRITE", kWrAtomicWrite, kWcAtomicWrite, Transfer::write, IBV_ACCESS_REMOTE_WRITE,
     false, false, false},
    {"LOCAL_INV", IBV_WR_LOCAL_INV, IBV_WC_LOCAL_INV, Transfer::local, 0, false, true, false},
    {"BIND_MW", IBV_WR_BIND_MW, IBV_WC_BIND_MW, Transfer::local, 0, false, true, false},
}};

// An opcode read from shared memory may be anything, hence the bound.
constexpr const OpcodeInfo& info(hw::Opcode opcode) {
  return kOpcodes[std::min(static_cast<size_t>(opcode), kOpcodes.size() - 1)];
}

constexpr std::optional<hw::Opcode> opcode_of_wr(uint32_t wr_opcode) {
  for (size_t index = 0; index < kOpcodes.size(); ++index) {
    if (kOpcodes[index].wr_opcode == wr_opcode) return static_cast<hw::Opcode>(index);
  }
  return std::nullopt;
}

}  // namespace sv::sim
