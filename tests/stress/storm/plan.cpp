#include "plan.h"

#include <cstring>

namespace sv::stress {
namespace {

constexpr uint32_t kLongestMessage = 70'000;
constexpr uint32_t kLongestDatagram = 1024;
constexpr uint32_t kUnreliableWork = 24;
constexpr uint32_t kGap = 8;  // between two places, where nothing may land

uint32_t append(fixture::Bytes& area, const void* bytes, size_t length) {
  const size_t place = area.size();
  area.resize(place + length + kGap);
  std::memcpy(&area[place], bytes, length);
  return static_cast<uint32_t>(place);
}

}  // namespace

const fixture::Bytes& noise_pool() {
  static const fixture::Bytes pool = fixture::noise(2 * kLongestMessage);
  return pool;
}

bool Work::is_atomic() const {
  return opcode == IBV_WR_ATOMIC_FETCH_AND_ADD || opcode == IBV_WR_ATOMIC_CMP_AND_SWP;
}

bool Work::writes() const {
  return opcode == IBV_WR_RDMA_WRITE || opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

bool Work::sends() const {
  return opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM || opcode == IBV_WR_SEND_WITH_INV;
}

ibv_wc_opcode Work::completes_as() const {
  if (sends()) return IBV_WC_SEND;
  if (writes()) return IBV_WC_RDMA_WRITE;
  if (opcode == IBV_WR_RDMA_READ) return IBV_WC_RDMA_READ;
  if (is_atomic()) return opcode == IBV_WR_ATOMIC_CMP_AND_SWP ? IBV_WC_COMP_SWAP : IBV_WC_FETCH_ADD;
  return opcode == IBV_WR_BIND_MW ? IBV_WC_BIND_MW : IBV_WC_LOCAL_INV;
}

Plan::Plan(uint32_t link, uint32_t round) {
  Dice dice(uint64_t{link} << 32 | round);
  type = dice.pick({IBV_QPT_RC, IBV_QPT_RC, IBV_QPT_RC, IBV_QPT_XRC_SEND, IBV_QPT_UC, IBV_QPT_UD});
  ending = dice.one_in(4) ? Ending::walk_out : Ending::whole;
  if (type == IBV_QPT_RC && dice.one_in(8)) ending = Ending::bad_key;
  shares_receives = type == IBV_QPT_RC && dice.one_in(2);
  drains = shares_receives || !dice.one_in(3);
  send_depth = 1 + dice.below(32);
  // Nothing makes an unreliable sender wait, so all its receives are there from the start.
  receive_depth = is_reliable() ? 1 + dice.below(16) : kUnreliableWork;
  const auto fetches = static_cast<uint8_t>(1 + dice.below(16));
  path = {.psn = dice.one_in(2) ? dice.below(1 << 24) : (1 << 24) - 1 - dice.below(200),
          .mtu = dice.pick({IBV_MTU_256, IBV_MTU_1024, IBV_MTU_4096}),
          .timeout = 9,
          .retry = 7,
          .rnr_timer = 10,
          .rd_atomic = fetches,
          .dest_rd_atomic = fetches};
  for (fixture::Bytes& area : areas) area.resize(sizeof(uint64_t) + kGap);

  for (uint32_t side = 0; side < 2; ++side) {
    // The first window is for the peer's last SEND to invalidate; the second comes and goes.
    if (type == IBV_QPT_RC) work[side].push_back({IBV_WR_BIND_MW});
    bool window_is_bound = false;
    for (uint32_t left = 1 + dice.below(is_reliable() ? 150 : kUnreliableWork); left > 0; --left) {
      add(dice, side, choose_opcode(dice, window_is_bound));
    }
    if (type == IBV_QPT_RC) add(dice, side, IBV_WR_SEND_WITH_INV);
    work[side].back().flags |= IBV_SEND_SIGNALED;
  }
  if (ending == Ending::bad_key) work[0].push_back({.opcode = IBV_WR_RDMA_WRITE, .length = 1});
}

// An unreliable message may be lost, so each says by its immediate which one it is.
ibv_wr_opcode Plan::choose_opcode(Dice& dice, bool& window_is_bound) const {
  if (type == IBV_QPT_UD) return IBV_WR_SEND_WITH_IMM;
  if (type == IBV_QPT_UC) {
    return dice.pick({IBV_WR_SEND_WITH_IMM, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE_WITH_IMM});
  }
  if (type == IBV_QPT_RC && dice.one_in(20)) {
    window_is_bound = !window_is_bound;
    return window_is_bound ? IBV_WR_BIND_MW : IBV_WR_LOCAL_INV;
  }
  return dice.pick({IBV_WR_SEND, IBV_WR_SEND_WITH_IMM, IBV_WR_RDMA_WRITE,
                    IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WR_RDMA_READ, IBV_WR_ATOMIC_FETCH_AND_ADD,
                    IBV_WR_ATOMIC_CMP_AND_SWP});
}

void Plan::add(Dice& dice, uint32_t side, ibv_wr_opcode opcode) {
  Work& made = work[side].emplace_back(Work{opcode});
  // Signaled often enough for the send queue never to be full of unsignaled WRs.
  if (work[side].size() % send_depth != 0 && dice.one_in(2)) made.flags = 0;
  if (dice.one_in(10)) made.flags |= IBV_SEND_FENCE * (is_reliable() ? 1 : 0);
  if (made.is_atomic()) {
    uint8_t* word = areas[1 - side].data();
    std::memcpy(&made.found, word, sizeof made.found);
    made.length = made.first_sge = sizeof made.found;
    made.operand = dice.bits();
    made.place = append(areas[side], &made.found, made.length);
    const uint64_t left = made.operand + (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD ? made.found : 0);
    std::memcpy(word, &left, sizeof left);
    return;
  }
  if (!made.sends() && !made.writes() && !made.fetches()) return;

  const uint32_t longest = type == IBV_QPT_UD ? kLongestDatagram
                           : made.sends()     ? kLongestSend
                           : dice.one_in(8)   ? kLongestMessage
                                              : kLongestSend;
  made.length = dice.below(dice.pick({2U, 65U, 65U, 300U, longest + 1}));
  made.source = dice.below(kLongestMessage);
  made.first_sge = dice.one_in(3) ? dice.below(made.length + 1) : made.length;
  if (!made.fetches() && made.length <= 64 && dice.one_in(2)) made.flags |= IBV_SEND_INLINE;
  if (made.sends()) return;
  made.place =
      append(areas[made.writes() ? 1 - side : side], &noise_pool()[made.source], made.length);
}

}  // namespace sv::stress
