// All the work of one round. Both sides make the same plan, so each knows what must arrive.
#pragma once

#include <array>

#include "effort.h"
#include "fixture/qp.h"

namespace sv::stress {

inline constexpr uint32_t kLongestSend = 6000;

// Every payload is a part of this. Call it before forking, so that all have it at one address.
const fixture::Bytes& noise_pool();

struct Work {
  ibv_wr_opcode opcode;
  uint32_t length = 0;
  uint32_t source = 0;  // in the noise pool
  uint32_t place = 0;   // in the peer's area for a WRITE; in one's own for a READ or an atomic
  uint32_t first_sge = 0;
  unsigned flags = IBV_SEND_SIGNALED;
  uint64_t found = 0;  // by an atomic
  uint64_t operand = 0;

  bool is_signaled() const { return (flags & IBV_SEND_SIGNALED) != 0; }
  bool is_atomic() const;
  bool fetches() const { return opcode == IBV_WR_RDMA_READ || is_atomic(); }
  bool writes() const;
  bool sends() const;
  bool takes_receive() const { return sends() || opcode == IBV_WR_RDMA_WRITE_WITH_IMM; }
  ibv_wc_opcode completes_as() const;
};

struct Plan {
  // How side 0 ends the round. With `bad_key`, its last WR is a WRITE that the peer must refuse.
  enum class Ending : uint8_t { whole, walk_out, bad_key };

  Plan(uint32_t link, uint32_t round);

  bool is_reliable() const { return type != IBV_QPT_UC && type != IBV_QPT_UD; }

  ibv_qp_type type;
  Ending ending;
  bool shares_receives;
  bool drains;  // before it destroys the QP
  uint32_t send_depth;
  uint32_t receive_depth;
  fixture::Path path;
  std::array<std::vector<Work>, 2> work;
  // Each side's area once all is done. It starts zero; the first word is the target of atomics.
  std::array<fixture::Bytes, 2> areas;

 private:
  ibv_wr_opcode choose_opcode(Dice& dice, bool& window_is_bound) const;
  void add(Dice& dice, uint32_t side, ibv_wr_opcode opcode);
};

}  // namespace sv::stress
