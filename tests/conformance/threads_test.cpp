// Verbs used from several threads at once.
#include <algorithm>
#include <atomic>

#include "conformance.h"
#include "fixture/threads.h"

namespace sv::conformance {
namespace {

constexpr int kThreads = 4;

// Posts until there is room, which another thread makes by polling.
void post_when_possible(const Qp& qp, const Wr& wr) {
  const Stopwatch watch;
  int error = 0;
  while ((error = qp.try_post(wr)) == ENOMEM && watch.within(kPatienceMs)) continue;
  must(error, "ibv_post_send");
}

TEST_CASE("threads that post to one QP lose nothing, and each keeps its order") {
  constexpr uint64_t kEach = 200;
  Pair p({.qp = {.send_wr = 32},
          .bytes = kThreads * kEach * kSlotBytes,
          .cq_entries = kThreads * kEach});
  std::vector<ibv_wc> completions;
  in_parallel(kThreads + 1, [&](int thread) {
    if (thread == kThreads) {
      completions = p.local.send_cq.collect(kThreads * kEach);
      return;
    }
    for (uint64_t n = 0; n < kEach; ++n)
      post_when_possible(p.local.qp, p.write(thread * kEach + n));
  });
  std::stable_sort(completions.begin(), completions.end(), [](const ibv_wc& a, const ibv_wc& b) {
    return a.wr_id / kEach < b.wr_id / kEach;
  });
  CHECK(outcomes_of(completions) == ok(0, kThreads * kEach));
  p.expect_written(0, kThreads * kEach);
  CHECK(p.memory_as_expected());
}

TEST_CASE("threads that poll one CQ get each completion once, flushes too") {
  constexpr uint32_t kEach = 100;
  constexpr uint32_t kAll = kThreads * kEach;
  Pair p(
      {.qp = {.send_wr = kAll, .recv_wr = kAll}, .bytes = kAll * kSlotBytes, .cq_entries = kAll});
  p.remote.receive_slots(0, kAll);
  std::vector<ibv_wc> completions(kAll);
  in_parallel(kThreads + 1, [&](int thread) {
    if (thread == kThreads) {
      for (uint64_t id = 0; id < kAll / 2; ++id) p.local.qp.post(p.send(id));
      p.local.send_cq.collect(kAll / 2);
      p.remote.qp.move_to(IBV_QPS_ERR);
      return;
    }
    for (const ibv_wc& wc : p.remote.recv_cq.collect(kEach, 1 + thread))
      completions.at(wc.wr_id) = wc;
  });
  CHECK(outcomes_of(completions) == ok(0, kAll / 2) + flushed(kAll / 2, kAll / 2));
  p.expect_sent(0, kAll / 2);
  CHECK(p.memory_as_expected());
}

TEST_CASE("two threads that sleep on their channels never miss a wake-up") {
  constexpr uint64_t kRounds = 200;
  Pair p;
  const auto await = [](const Cq& cq) {
    ibv_wc wc{};
    for (;;) {
      cq.arm();
      if (ibv_poll_cq(cq.get(), 1, &wc) == 1) return wc;
      must(cq.fires() ? 0 : ETIMEDOUT, "waiting for an event");
    }
  };
  p.local.receive_slots(0);
  p.remote.receive_slots(0);
  std::atomic<uint64_t> received{0};
  in_parallel(2, [&](int thread) {
    const Endpoint& self = thread == 0 ? p.local : p.remote;
    for (uint64_t id = 0; id < kRounds; ++id) {
      self.receive_slots(id + 1);
      if (thread == 0) self.qp.post(Wr::send(id, {}));
      const ibv_wc wc = await(self.recv_cq);
      if (wc.wr_id == id && wc.status == IBV_WC_SUCCESS) ++received;
      if (thread == 1) self.qp.post(Wr::send(id, {}));
      await(self.send_cq);
    }
  });
  CHECK(received == 2 * kRounds);
}

TEST_CASE("QPs that use two CQs in swapped roles can fail and go at once") {
  const Device device;
  const Cq one(device, 256);
  const Cq other(device, 256);
  std::atomic<int> working{kThreads};
  in_parallel(kThreads + 1, [&](int thread) {
    if (thread == kThreads) {
      ibv_wc wc[4];
      const Stopwatch watch;
      while (working > 0 && watch.within(4 * kPatienceMs)) {
        for (const Cq* cq : {&one, &other})
          must(ibv_poll_cq(cq->get(), 4, wc) < 0 ? EIO : 0, "poll");
      }
      return;
    }
    for (int round = 0; round < 25; ++round) {
      const bool swapped = thread % 2 == 0;
      const Qp qp(device, (swapped ? one : other).get(), (swapped ? other : one).get());
      qp.connect(qp.number());
      qp.receive(1, {});
      qp.post({Wr::send(1, {}), Wr::send(2, {})});
      qp.move_to(IBV_QPS_ERR);
      qp.receive(2, {});
      if (round % 2 == 0) qp.move_to(IBV_QPS_RESET);
    }
    --working;
  });
  CHECK(working == 0);
  CHECK(device.raises_nothing());
}

TEST_CASE("threads make, use and destroy objects of one context") {
  const Device device;
  std::atomic<int> intact{0};
  in_parallel(kThreads, [&](int) {
    for (int round = 0; round < 15; ++round) {
      const Handle<ibv_pd> pd = device.new_pd();
      const Cq cq(device, 4);
      Buffer buffer(pd.get(), 512);
      ibv_ah_attr route = device.route();
      const auto ah = own(ibv_create_ah(pd.get(), &route));
      const Qp qp(device, cq.get(), cq.get(), {.pd = pd.get()});
      qp.connect(qp.number());
      qp.post(Wr::write(1, buffer.sge(0, 256), buffer.remote(256)));
      cq.success();
      buffer.expect(256, buffer.bytes(0, 256));
      if (buffer.as_expected()) ++intact;
    }
  });
  CHECK(intact == kThreads * 15);
}

TEST_CASE("nothing touches memory once ibv_dereg_mr has returned, whatever is in flight") {
  constexpr size_t kBytes = 1 << 17;
  for (int round = 0; round < 5; ++round) {
    Pair p({.bytes = kBytes});
    const Wr wr = Wr::write(1, p.local.buffer.whole(), p.remote.buffer.remote());
    std::atomic<int> landed{0};
    Outcomes last;
    in_parallel(2, [&](int thread) {
      if (thread == 0) {
        do {
          p.local.qp.post(wr);
          last = p.local.send_cq.take(1);
          ++landed;
        } while (last == ok(1));
        return;
      }
      const Stopwatch watch;
      while (landed <= round && watch.within(kPatienceMs)) continue;
      const Bytes fresh = noise(kBytes);
      must(ibv_dereg_mr(p.remote.buffer.mr.release()), "ibv_dereg_mr");
      p.remote.buffer.store(0, fresh);
    });
    CHECK(last == failed(1, IBV_WC_REM_ACCESS_ERR));
    CHECK(p.memory_as_expected());
  }
}

}  // namespace
}  // namespace sv::conformance
