// Many objects and large ones, and the memory that they take.
#include <doctest/doctest.h>

#include <cstring>
#include <deque>

#include "fixture/pair.h"
#include "fixture/peer_process.h"
#include "memory.h"
#include "require.h"

namespace sv::stress {
namespace {

using namespace fixture;

uint64_t bytes_in_use() { return status_bytes("RssAnon") + fabric_bytes(); }

// Runs in a new process, whose heap has nothing to reuse. Gives the bytes for each object.
template <class Use>
uint64_t cost_of(const char* objects, uint32_t count, Use use) {
  const Stopwatch watch;
  PeerProcess process([&](const Line& line) {
    line.tell(use(count));
    return true;
  });
  const uint64_t each = process.line().hear<uint64_t>() / count;
  CHECK(process.succeeds());
  MESSAGE(count, " ", std::string(objects), ": ", each, " bytes and ",
          watch.milliseconds() * 1e3 / count, " us each");
  return each;
}

// Every slot of both queues is used once.
uint64_t use_qps(uint32_t count) {
  constexpr uint32_t kDepth = 128;
  Endpoint own({.cq_entries = kDepth});
  const uint64_t before = bytes_in_use();
  std::deque<Qp> qps;
  for (uint32_t index = 0; index < count; ++index) {
    qps.emplace_back(own.device, own.send_cq.get(), own.recv_cq.get(),
                     QpOptions{.send_wr = kDepth, .recv_wr = kDepth, .sges = 1, .inline_bytes = 0});
  }
  for (uint32_t index = 0; index < count; ++index) qps[index].connect(qps[index ^ 1].number());
  for (uint32_t index = 0; index < count; ++index) {
    own.buffer.store_word(0, index);
    own.buffer.expect_word(8, index);
    ibv_sge from = own.buffer.sge(0, 8);
    ibv_sge into = own.buffer.sge(8, 8);
    for (uint64_t id = 0; id < kDepth; ++id) {
      ibv_recv_wr receive{.wr_id = id, .sg_list = &into, .num_sge = 1};
      ibv_send_wr send{id, nullptr, &from, 1, IBV_WR_SEND, IBV_SEND_SIGNALED};
      ibv_recv_wr* bad_receive = nullptr;
      ibv_send_wr* bad_send = nullptr;
      must(ibv_post_recv(qps[index ^ 1].get(), &receive, &bad_receive), "ibv_post_recv");
      must(ibv_post_send(qps[index].get(), &send, &bad_send), "ibv_post_send");
    }
    for (const Cq* cq : {&own.send_cq, &own.recv_cq}) {
      const std::vector<ibv_wc> all = cq->collect(kDepth, kDepth);
      require(all.size() == kDepth && all.back().status == IBV_WC_SUCCESS, "QP ", index, " failed");
    }
    require(own.buffer.word(8) == index, "the messages of QP ", index, " went astray");
  }
  return bytes_in_use() - before;
}

// Each region is one word, which is written through its key.
uint64_t use_regions(uint32_t count) {
  Pair pair;
  std::vector<uint64_t> words(count, UINT64_MAX);
  std::vector<Handle<ibv_mr>> regions(count);
  const uint64_t before = bytes_in_use();
  for (uint32_t index = 0; index < count; ++index) {
    regions[index] = own(ibv_reg_mr(pair.remote.device.pd(), &words[index], 8, kAllAccess));
  }
  for (uint32_t index = 0; index < count; ++index) {
    pair.local.buffer.store_word(0, index);
    const Remote word{reinterpret_cast<uint64_t>(&words[index]), regions[index]->rkey};
    pair.local.qp.post(Wr::write(index, pair.local.buffer.sge(0, 8), word));
    pair.local.send_cq.success();
  }
  for (uint32_t index = 0; index < count; ++index) require(words[index] == index, "word ", index);
  return bytes_in_use() - before;
}

TEST_SUITE_BEGIN("scale");

TEST_CASE("16,384 QPs of depth 128 take under 32 KiB each") {
  const uint64_t few = cost_of("QPs", 1638, use_qps);
  const uint64_t many = cost_of("QPs", 16'384, use_qps);
  CHECK(many < 32 << 10);
  CHECK(many < few * 5 / 4);
}

TEST_CASE("100,000 regions take memory in proportion") {
  const uint64_t few = cost_of("regions", 10'000, use_regions);
  CHECK(cost_of("regions", 100'000, use_regions) < few * 5 / 4);
}

// A process with one large region. It checks that region by `is_right` once told to.
class LargeTarget {
 public:
  template <class Check>
  LargeTarget(size_t bytes, Check is_right)
      : process_([&](const Line& line) {
          const Endpoint target;
          const Mapping memory(bytes);
          const auto region = own(ibv_reg_mr(target.device.pd(), memory.data(), bytes, kAllAccess));
          line.tell(target.qp.number());
          target.qp.connect(line.hear<uint32_t>());
          const auto length = static_cast<uint32_t>(std::min<size_t>(bytes, 1 << 30));
          target.qp.receive(0, ibv_sge{memory.address(), length, region->lkey});
          line.tell(Remote{memory.address(), region->rkey});
          line.await();
          return is_right(target, memory);
        }) {
    source.qp.connect(process_.line().hear<uint32_t>());
    process_.line().tell(source.qp.number());
    region = process_.line().hear<Remote>();
  }

  bool is_content() {
    process_.line().signal();
    return process_.succeeds();
  }

 private:
  PeerProcess process_;

 public:
  Endpoint source;
  Remote region;
};

// Each word holds its own index.
bool is_counted(const Mapping& memory) {
  const auto* words = reinterpret_cast<const uint64_t*>(memory.data());
  for (size_t index = 0; index < memory.size() / sizeof *words; ++index) {
    if (words[index] != index) return false;
  }
  return true;
}

TEST_CASE("a 1 GiB message is sent to another process, and read back") {
  constexpr uint32_t kBytes = 1 << 30;
  LargeTarget target(kBytes, [](const Endpoint& own, const Mapping& memory) {
    return own.recv_cq.success().byte_len == kBytes && is_counted(memory);
  });
  const Mapping memory(kBytes);
  auto* words = reinterpret_cast<uint64_t*>(memory.data());
  for (size_t index = 0; index < kBytes / sizeof *words; ++index) words[index] = index;
  const auto region = own(ibv_reg_mr(target.source.device.pd(), words, kBytes, kAllAccess));
  const ibv_sge all{memory.address(), kBytes, region->lkey};

  target.source.qp.post(Wr::send(1, all));
  REQUIRE(target.source.send_cq.take(1) == ok(1));
  std::memset(words, 0, kBytes);
  target.source.qp.post(Wr::read(2, all, target.region));
  REQUIRE(target.source.send_cq.take(1) == ok(2));
  CHECK(is_counted(memory));
  CHECK(target.is_content());
}

TEST_CASE("a 16 GiB region is registered without being touched, and its end can be reached") {
  constexpr uint64_t kBytes = uint64_t{16} << 30;
  static constexpr uint64_t kWord = 0x0123456789abcdef;
  LargeTarget target(kBytes, [](const Endpoint&, const Mapping& memory) {
    return std::memcmp(memory.data() + kBytes - 8, &kWord, 8) == 0 &&
           status_bytes("VmHWM") < 64 << 20 && status_bytes("VmPTE") < 1 << 20;
  });
  target.source.buffer.store_word(0, kWord);
  const Remote end{target.region.address + kBytes - 8, target.region.rkey};
  target.source.qp.post(Wr::write(1, target.source.buffer.sge(0, 8), end));
  CHECK(target.source.send_cq.take(1) == ok(1));
  CHECK(target.is_content());
}

TEST_SUITE_END();

}  // namespace
}  // namespace sv::stress
