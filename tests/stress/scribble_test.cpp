// The fabric is overwritten under two processes at work. They may fail or crash, but not hang.
#include <doctest/doctest.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <deque>

#include "fixture/pair.h"
#include "fixture/peer_process.h"
#include "memory.h"
#include "require.h"

namespace sv::stress {
namespace {

using namespace fixture;

struct Notice {
  std::array<std::array<uint32_t, 3>, 2> numbers;
  std::array<Remote, 2> buffers;
  std::atomic<bool> ending;
};

// Posts, polls and takes events whatever comes of it, and destroys everything at the end.
bool carry_on(const Line& line, Notice& notice, size_t side) {
  for (const int crash : {SIGSEGV, SIGBUS, SIGABRT, SIGFPE}) std::signal(crash, SIG_DFL);
  const Endpoint own({.qp = {.type = IBV_QPT_UD}, .cq_entries = 256});
  ibv_srq_init_attr request{.attr = {.max_wr = 16, .max_sge = 1}};
  const Handle<ibv_srq> srq = fixture::own(ibv_create_srq(own.device.pd(), &request));
  const Qp plain(own.device, own.send_cq.get(), own.recv_cq.get());
  const Qp sharing(own.device, own.send_cq.get(), own.recv_cq.get(), {.srq = srq.get()});
  const std::array qps{&own.qp, &plain, &sharing};
  notice.numbers[side] = {own.qp.number(), plain.number(), sharing.number()};
  notice.buffers[side] = own.buffer.remote();
  line.signal();
  line.await();
  const auto peers = notice.numbers[1 - side];
  const Remote remote = notice.buffers[1 - side];
  for (size_t index = 0; index < qps.size(); ++index) qps[index]->connect(peers[index]);
  line.signal();
  line.await();

  std::array<ibv_wc, 16> batch{};
  for (uint64_t id = 0; !notice.ending; ++id) {
    const ibv_sge sge = own.buffer.sge(64, id % 2 == 0 ? 16 : 200);
    try_receive(srq.get(), id, own.buffer.whole());
    own.qp.try_receive(id, own.buffer.whole());
    plain.try_receive(id, own.buffer.whole());
    own.qp.try_post(Wr::send(id, sge).to(own.ah.get(), peers[0], kQkey));
    sharing.try_post(Wr::send(id, sge));
    plain.try_post({Wr::send(id, sge), Wr::write(id, sge, remote), Wr::read(id, sge, remote),
                    Wr::fetch_add(id, own.buffer.sge(8, 8), remote, 1)});
    for (const Cq* cq : {&own.send_cq, &own.recv_cq}) {
      if (id % 64 == 0) ibv_req_notify_cq(cq->get(), 0);
      ibv_poll_cq(cq->get(), batch.size(), batch.data());
    }
    if (id % 16 == 0) refusal(ibv_reg_mr(own.device.pd(), batch.data(), 8, 0));
  }
  return true;
}

// Words that are not zero are those in use, and so the ones that matter.
void scribble(Dice& dice) {
  const int file = open(fabric_file().c_str(), O_RDWR | O_CLOEXEC);
  REQUIRE(file >= 0);
  std::vector<off_t> places;
  std::array<uint32_t, 1024> page{};
  for (off_t start = 0; (start = lseek(file, start, SEEK_DATA)) >= 0; start += sizeof page) {
    page = {};
    REQUIRE(pread(file, page.data(), sizeof page, start) > 0);
    // Each page gets the same share, so that large tables do not take all.
    std::vector<off_t> in_use;
    for (size_t index = 0; index < page.size(); ++index) {
      if (page[index] != 0) in_use.push_back(start + static_cast<off_t>(index * sizeof page[0]));
    }
    for (int share = 0; share < 16 && !in_use.empty(); ++share) {
      places.push_back(in_use[dice.below(in_use.size())] + dice.pick({-4, 0, 0, 4}));
    }
  }
  for (uint32_t left = dice.pick({3, 30, 300}); left > 0; --left) {
    const uint32_t word = dice.pick({0U, 1U, dice.below(64), UINT32_MAX, dice.below(UINT32_MAX)});
    const off_t place = std::max<off_t>(places[dice.below(places.size())], 0);
    REQUIRE(pwrite(file, &word, sizeof word, place) == sizeof word);
    usleep(20);
  }
  close(file);
}

// Run by fabric_test, in a PID namespace of its own, where a damaged PID can name no stranger.
TEST_CASE("scribbling on the fabric hangs nobody" * doctest::skip()) {
  REQUIRE(getppid() == 1);
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  Dice dice(0);
  const Common<Notice> notice;
  std::deque<PeerProcess> sides;
  for (size_t side = 0; side < 2; ++side) {
    sides.emplace_back([&](const Line& line) { return carry_on(line, *notice, side); });
  }
  for (int barrier = 0; barrier < 2; ++barrier) {
    for (const PeerProcess& side : sides) side.line().await();
    for (const PeerProcess& side : sides) side.line().signal();
  }
  pause_for(10);
  scribble(dice);
  pause_for(20);
  notice->ending = true;
  for (PeerProcess& side : sides) {
    REQUIRE(readable(side.line().descriptor(), kHangMs));
    if (!side.succeeds()) MESSAGE("a process crashed");
  }
}

}  // namespace
}  // namespace sv::stress
