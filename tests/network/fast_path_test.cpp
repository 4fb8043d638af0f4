// The fast path must not be told from the transport: the same work, right or wrong, gives the same
// completions, bytes and counters with it and without.
#include <shadowverbs/control.h>

#include <random>

#include "inside.h"

namespace sv::test {
namespace {

using namespace fixture;

constexpr std::array kCounters{"port_xmit_packets", "port_rcv_packets", "port_xmit_data",
                               "port_rcv_data",     "rx_read_requests", "rx_write_requests",
                               "out_of_buffer",     "qkey_violations"};

class Trial {
 public:
  Trial(uint32_t seed, const char* fast_path)
      : dice_(seed),
        type_(std::array{IBV_QPT_RC, IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD}[seed % 4]),
        pair_((setenv("SHADOWVERBS_FAST_PATH", fast_path, 1),
               Setup{.qp = {.type = type_, .send_wr = 256, .recv_wr = 256},
                     .path = {.psn = 0xffffe0, .rnr_retry = 0},
                     .cq_entries = 512})) {}

  std::vector<uint64_t> run() {
    for (Buffer* buffer : {&pair_.local.buffer, &pair_.remote.buffer}) {
      Bytes bytes(buffer->size());
      for (uint8_t& byte : bytes) byte = static_cast<uint8_t>(dice_());
      buffer->store(0, bytes);
    }
    std::vector<int64_t> before;
    before.reserve(kCounters.size());
    for (const char* name : kCounters) before.push_back(shadowverbs_counter(nullptr, name));
    for (int doorbell = 0; doorbell < 12; ++doorbell) {
      std::vector<Wr> list;
      ibv_wr_opcode opcode = any_opcode();
      for (uint32_t left = 1 + below(20); left > 0; --left) {
        if (below(8) == 0) opcode = any_opcode();
        list.push_back(work(opcode));
      }
      pair_.local.qp.post(list);
      drain(pair_.local.send_cq);
      drain(pair_.remote.recv_cq);
    }
    for (size_t index = 0; index < kCounters.size(); ++index)
      seen_.push_back(shadowverbs_counter(nullptr, kCounters[index]) - before[index]);
    for (const Buffer* buffer : {&pair_.local.buffer, &pair_.remote.buffer}) {
      for (size_t offset = 0; offset < buffer->size(); offset += 8)
        seen_.push_back(buffer->word(offset));
    }
    return seen_;
  }

  uint64_t successes = 0;

 private:
  uint32_t below(uint32_t end) { return dice_() % end; }
  bool goes_wrong() { return below(600) == 0; }

  ibv_wr_opcode any_opcode() {
    const uint32_t offered = type_ == IBV_QPT_RC ? 4 : type_ == IBV_QPT_UC ? 3 : 2;
    return std::array{IBV_WR_SEND, IBV_WR_SEND_WITH_IMM, IBV_WR_RDMA_WRITE,
                      IBV_WR_RDMA_READ}[below(offered)];
  }

  Wr work(ibv_wr_opcode opcode) {
    const bool is_send = opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM;
    const uint32_t length = below(is_send ? 72 : 280);
    ibv_sge own = pair_.local.buffer.sge(below(2048), length);
    Remote far = pair_.remote.buffer.remote(4096 + below(2048));
    ibv_sge receive = pair_.remote.buffer.sge(below(3072), goes_wrong() ? 1 : kSlotBytes);
    for (uint32_t* key : {&own.lkey, &far.rkey, &receive.lkey}) *key ^= goes_wrong() ? 1 : 0;
    if (is_send && !goes_wrong()) pair_.remote.qp.receive(++id_, receive);
    Wr wr(++id_, opcode, own, far);
    if (opcode == IBV_WR_SEND_WITH_IMM) wr = Wr::send(id_, own).with_immediate(dice_());
    if (opcode != IBV_WR_RDMA_READ && length <= 64 && below(2) == 0)
      wr = wr.with_flags(IBV_SEND_INLINE);
    if (type_ == IBV_QPT_UD)
      wr = wr.to(pair_.local.ah.get(), pair_.remote.qp.number(), goes_wrong() ? 1 : kQkey);
    return wr.signaled(below(2) == 0);
  }

  void drain(const Cq& cq) {
    for (ibv_wc wc{}; ibv_poll_cq(cq.get(), 1, &wc) == 1;) {
      seen_.insert(seen_.end(), {wc.wr_id, wc.status});
      if (wc.status != IBV_WC_SUCCESS) continue;
      ++successes;
      seen_.insert(seen_.end(), {wc.opcode, wc.byte_len, wc.wc_flags, wc.slid, wc.sl,
                                 (wc.wc_flags & IBV_WC_WITH_IMM) != 0 ? wc.imm_data : 0,
                                 wc.src_qp == pair_.local.qp.number() ? 1U : 0U});
    }
  }

  std::mt19937 dice_;
  ibv_qp_type type_;
  Pair pair_;
  uint64_t id_ = 0;
  std::vector<uint64_t> seen_;
};

// Within one process, and with no retry, all that will happen happens inside the post.
CASE_INSIDE("the fast path gives what the transport gives", {}) {
  const Device kept_open;
  uint64_t successes = 0;
  for (uint32_t seed = 0; seed < 200; ++seed) {
    CAPTURE(seed);
    const std::vector<uint64_t> general = Trial(seed, "off").run();
    Trial fast(seed, "on");
    CHECK(fast.run() == general);
    successes += fast.successes;
  }
  CHECK(successes > 10'000);
}

}  // namespace
}  // namespace sv::test
