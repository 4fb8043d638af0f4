// Extended CQs, time stamps, resizing and moderation; parent and thread domains.
#include <algorithm>
#include <ctime>

#include "conformance.h"
#include "fixture/threads.h"

namespace sv::conformance {
namespace {

// A QP that is connected to itself, on one extended CQ.
struct Loop {
  explicit Loop(ibv_cq_init_attr_ex request, ibv_qp_type type = IBV_QPT_RC)
      : buffer(device.pd(), 8192), cq(ibv_create_cq_ex(device.context(), &request)) {
    if (cq == nullptr) {
      must(errno == EOPNOTSUPP ? 0 : errno, "ibv_create_cq_ex");
      return;
    }
    plain.reset(ibv_cq_ex_to_cq(cq));
    qp = std::make_unique<Qp>(device, plain.get(), plain.get(), QpOptions{.type = type});
    qp->connect(qp->number());
  }

  int start() const {
    ibv_poll_cq_attr attributes{};
    return ibv_start_poll(cq, &attributes);
  }

  // Calls `visit` on each of `count` completions, taking as many in a batch as there are.
  template <typename Visit>
  void poll(int count, Visit visit) const {
    const Stopwatch watch;
    while (count > 0) {
      if (const int error = start(); error == ENOENT || error == EBUSY) {
        must(watch.within(kPatienceMs) ? 0 : ETIMEDOUT, "ibv_start_poll");
        continue;
      }
      do {
        visit();
      } while (--count > 0 && ibv_next_poll(cq) == 0);
      ibv_end_poll(cq);
    }
  }

  Outcomes take(int count) const {
    Outcomes outcomes;
    poll(count, [&] { outcomes.list.push_back({cq->wr_id, cq->status}); });
    return outcomes;
  }

  Device device;
  Buffer buffer;
  ibv_cq_ex* cq;
  Handle<ibv_cq> plain;
  std::unique_ptr<Qp> qp;
};

constexpr ibv_cq_init_attr_ex kStandard{.cqe = 32, .wc_flags = IBV_WC_STANDARD_FLAGS};

TEST_CASE("an extended CQ gives the fields of a completion, and the data is there") {
  Loop loop(kStandard, IBV_QPT_UD);
  NEEDS(loop.cq, "extended CQs");
  CHECK(loop.start() == ENOENT);
  ibv_ah_attr route = loop.device.global_route();
  route.sl = 3;
  const auto ah = own(ibv_create_ah(loop.device.pd(), &route));
  const uint32_t qpn = loop.qp->number();
  loop.qp->receive(7, slot(loop.buffer, 1));
  loop.qp->post(
      Wr::send(1, loop.buffer.sge(0, 9)).with_immediate(5).unsignaled().to(ah.get(), qpn, kQkey));
  loop.poll(1, [&] {
    CHECK(loop.cq->status == IBV_WC_SUCCESS);
    CHECK(loop.cq->wr_id == 7);
    CHECK(ibv_wc_read_opcode(loop.cq) == IBV_WC_RECV);
    CHECK(ibv_wc_read_vendor_err(loop.cq) == 0);
    CHECK(ibv_wc_read_byte_len(loop.cq) == kGrhBytes + 9);
    CHECK(ibv_wc_read_imm_data(loop.cq) == 5);
    CHECK(ibv_wc_read_qp_num(loop.cq) == qpn);
    CHECK(ibv_wc_read_src_qp(loop.cq) == qpn);
    CHECK((ibv_wc_read_wc_flags(loop.cq) & (IBV_WC_GRH | IBV_WC_WITH_IMM)) ==
          (IBV_WC_GRH | IBV_WC_WITH_IMM));
    CHECK(ibv_wc_read_slid(loop.cq) == route.dlid);
    // RoCE carries no service level, and adapters put other things there.
    if (!loop.device.is_roce()) CHECK(ibv_wc_read_sl(loop.cq) == route.sl);
    CHECK(ibv_wc_read_dlid_path_bits(loop.cq) == 0);
    CHECK(loop.buffer.bytes(kSlotBytes + kGrhBytes, 9) == loop.buffer.bytes(0, 9));
  });
}

TEST_CASE("a batch may end anywhere, among flushes too, and ibv_poll_cq can take over") {
  const Loop loop(kStandard);
  NEEDS(loop.cq, "extended CQs");
  const Sges bad(ibv_sge{loop.buffer.address(), 8, 0x7fffff01});
  const Wr empty = Wr::write(0, {}, {}).unsignaled();
  loop.qp->post({Wr::write(1, {}, {}), empty, Wr::write(2, {}, {}), Wr::write(3, {}, {}),
                 Wr::send(4, bad), Wr::send(5, {}), Wr::send(6, {}), Wr::send(7, {})});
  CHECK(loop.take(2) == ok(1, 2));
  CHECK(loop.take(3) == ok(3) + failed(4, IBV_WC_LOC_PROT_ERR) + flushed(5));
  CHECK(loop.take(1) == flushed(6));
  ibv_wc wc{};
  const Stopwatch watch;
  while (ibv_poll_cq(loop.plain.get(), 1, &wc) == 0) REQUIRE(watch.within(kPatienceMs));
  CHECK(wc.wr_id == 7);
  CHECK(loop.start() == ENOENT);
}

TEST_CASE("work can be posted between the start and the end of a poll") {
  const Loop loop(kStandard);
  NEEDS(loop.cq, "extended CQs");
  uint64_t expected = 0;
  loop.qp->post(Wr::write(0, {}, {}));
  loop.poll(40, [&] {
    CHECK(loop.cq->wr_id == expected);
    loop.qp->post(Wr::write(++expected, {}, {}));
  });
}

TEST_CASE("threads that poll one extended CQ get each completion once") {
  const Loop loop(kStandard);
  NEEDS(loop.cq, "extended CQs");
  for (uint64_t id = 0; id < 16; ++id) loop.qp->post(Wr::write(id, {}, {}));
  std::vector<int> seen(16);
  in_parallel(4, [&](int) { loop.poll(4, [&] { ++seen.at(loop.cq->wr_id); }); });
  CHECK(seen == std::vector(16, 1));
}

TEST_CASE("a time stamp tells when the work completed, not when it was polled") {
  const Loop loop({.cqe = 32, .wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP});
  const ibv_device_attr_ex& attributes = loop.device.extended();
  NEEDS(loop.cq, "extended CQs with time stamps");
  NEEDS(attributes.completion_timestamp_mask != 0, "completion time stamps");
  const auto ticks = [&] {
    ibv_values_ex values{.comp_mask = IBV_VALUES_MASK_RAW_CLOCK};
    must(ibv_query_rt_values_ex(loop.device.context(), &values), "ibv_query_rt_values_ex");
    return uint64_t{1'000'000'000} * values.raw_clock.tv_sec + values.raw_clock.tv_nsec;
  };
  const auto next_stamp = [&] {
    uint64_t stamp = 0;
    loop.poll(1, [&] { stamp = ibv_wc_read_completion_ts(loop.cq); });
    return stamp;
  };

  const Stopwatch watch;
  const uint64_t before = ticks();
  loop.qp->post({Wr::write(1, {}, {}), Wr::send(2, ibv_sge{0, 8, 0x7fffff01})});
  REQUIRE(loop.qp->reaches(IBV_QPS_ERR));
  const uint64_t done = ticks();
  pause_for(kQuietMs);
  const uint64_t stamp = next_stamp();
  CHECK(stamp >= before);
  CHECK(stamp <= done);

  // hca_core_clock is in kHz, that is, ticks a millisecond.
  const double elapsed_ms =
      static_cast<double>(ticks() - before) / static_cast<double>(attributes.hca_core_clock);
  CHECK(elapsed_ms >= 0.9 * kQuietMs);
  CHECK(elapsed_ms <= 1.1 * watch.milliseconds());
}

TEST_CASE("a wall-clock time stamp is the time of day") {
  const Loop loop({.cqe = 32, .wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK});
  NEEDS(loop.cq, "wall-clock time stamps");
  const time_t before = time(nullptr);
  loop.qp->post(Wr::write(1, {}, {}));
  loop.poll(1, [&] {
    const auto seconds =
        static_cast<time_t>(ibv_wc_read_completion_wallclock_ns(loop.cq) / 1'000'000'000);
    CHECK(seconds >= before - 1);
    CHECK(seconds <= time(nullptr) + 1);
  });
}

TEST_CASE("a CQ made with IGNORE_OVERRUN outlives an overrun") {
  const Loop loop({.cqe = 2,
                   .comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS,
                   .flags = IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN});
  NEEDS(loop.cq, "IGNORE_OVERRUN");
  loop.qp->post(std::vector(loop.cq->cqe + 3, Wr::write(1, {}, {})));
  // Once this has landed, and a modify has waited for the device, all of those are done.
  Buffer marker(loop.device.pd(), 16);
  loop.qp->post(Wr::write(1, marker.sge(0, 8), marker.remote(8)).unsignaled());
  for (const Stopwatch watch; marker.word(8) != marker.word(0);) REQUIRE(watch.within(kPatienceMs));
  loop.qp->move_to(IBV_QPS_RTS);
  CHECK(loop.device.raises_nothing());
  CHECK(loop.qp->state() == IBV_QPS_RTS);
  ibv_wc wc[16];
  const Stopwatch watch;
  do {
    REQUIRE(ibv_poll_cq(loop.plain.get(), 16, wc) >= 0);
  } while (watch.within(kQuietMs));
  loop.qp->post(Wr::write(2, {}, {}));
  CHECK(loop.take(1) == ok(2));
}

TEST_CASE_FIXTURE(Device, "an extended CQ refuses what it does not know") {
  const auto make = [&](ibv_cq_init_attr_ex request) {
    return refusal(ibv_cq_ex_to_cq(ibv_create_cq_ex(context(), &request)));
  };
  NEEDS(make({.cqe = 1}) != EOPNOTSUPP, "extended CQs");
  CHECK(make({.cqe = 1, .wc_flags = uint64_t{1} << 40}) != 0);
  CHECK(make({.cqe = 1, .comp_mask = 1U << 20}) != 0);
  CHECK(make({.cqe = 1, .comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS, .flags = 1U << 20}) != 0);
  CHECK(make({.cqe = static_cast<uint32_t>(limits().max_cqe) + 1}) == EINVAL);
}

TEST_CASE("a resized CQ keeps its completions and its arming, and holds its new size") {
  Pair p({.qp = {.recv_wr = 40}, .cq_entries = 6});
  ibv_cq* cq = p.remote.recv_cq.get();
  const auto deliver = [&](uint64_t first, uint64_t count) {
    for (uint64_t id = first; id < first + count; ++id) {
      p.remote.receive_slots(id);
      p.local.qp.post(p.send(id));
      REQUIRE(p.local.send_cq.take(1) == ok(id));
    }
  };
  deliver(0, 5);
  CHECK(p.remote.recv_cq.take(4) == ok(0, 4));
  deliver(5, 4);
  p.remote.recv_cq.arm();

  CHECK(ibv_resize_cq(cq, 2) == EINVAL);
  CHECK(ibv_resize_cq(cq, 0) == EINVAL);
  CHECK(ibv_resize_cq(cq, p.remote.device.limits().max_cqe + 1) == EINVAL);
  REQUIRE(ibv_resize_cq(cq, 30) == 0);
  CHECK(cq->cqe >= 30);
  deliver(9, 25);
  CHECK(p.remote.recv_cq.fires());
  CHECK(p.remote.recv_cq.take(28) == ok(4, 28));

  REQUIRE(ibv_resize_cq(cq, 3) == 0);
  deliver(34, 1);
  CHECK(p.remote.recv_cq.take(3) == ok(32, 3));
  CHECK(p.remote.device.raises_nothing());
  p.expect_sent(0, 35);
  CHECK(p.memory_as_expected());
}

TEST_CASE("a CQ can be resized while another thread fills it") {
  constexpr uint32_t kCount = 300;
  const Pair p({.qp = {.send_wr = kCount, .recv_wr = kCount}, .cq_entries = kCount});
  p.remote.receive_slots(0, kCount);
  in_parallel(2, [&](int thread) {
    for (uint32_t n = 0; n < kCount; ++n) {
      if (thread == 0) {
        p.local.qp.post(p.send(n));
      } else if (n % 10 == 0) {
        must(ibv_resize_cq(p.remote.recv_cq.get(), static_cast<int>(kCount + n % 70 * 9)),
             "resizing");
      }
    }
  });
  CHECK(p.remote.recv_cq.take(kCount) == ok(0, kCount));
}

TEST_CASE_FIXTURE(Pair, "a moderated CQ fires when its count is reached, or its period ends") {
  const ibv_cq_moderation_caps& most = remote.device.extended().cq_mod_caps;
  NEEDS(most.max_cq_count >= 4, "CQ moderation");
  const auto moderate = [&](uint16_t count, uint16_t microseconds) {
    ibv_modify_cq_attr request{IBV_CQ_ATTR_MODERATE, {count, microseconds}};
    return ibv_modify_cq(remote.recv_cq.get(), &request);
  };
  const uint16_t period = std::min<uint16_t>(most.max_cq_period, 4000);
  REQUIRE(moderate(4, period) == 0);
  remote.receive_slots(1, 5);
  remote.recv_cq.arm();
  const Stopwatch watch;
  local.qp.post(send(1));
  CHECK(remote.recv_cq.fires());
  CHECK(watch.milliseconds() >= 0.9e-3 * period);

  remote.recv_cq.arm();
  local.qp.post({send(2), send(3), send(4), send(5)});
  CHECK(remote.recv_cq.fires());
  CHECK(remote.recv_cq.take(5) == ok(1, 5));

  ibv_modify_cq_attr unknown{.attr_mask = 1U << 9};
  CHECK(ibv_modify_cq(remote.recv_cq.get(), &unknown) != 0);
  if (most.max_cq_period < UINT16_MAX) CHECK(moderate(1, most.max_cq_period + 1) == EINVAL);
}

TEST_CASE("a parent domain is its PD for protection, and holds that PD and its thread domain") {
  const Device device;
  ibv_td_init_attr thread_request{};
  Handle<ibv_td> thread_domain(ibv_alloc_td(device.context(), &thread_request));
  NEEDS(thread_domain, "thread domains");
  Handle<ibv_pd> pd = device.new_pd();
  ibv_parent_domain_init_attr request{.pd = pd.get(), .td = thread_domain.get()};
  auto parent = own(ibv_alloc_parent_domain(device.context(), &request));
  REQUIRE(ibv_dealloc_pd(pd.get()) == EBUSY);
  REQUIRE(ibv_dealloc_td(thread_domain.get()) == EBUSY);
  {
    const Buffer of_pd(pd.get(), 64);
    Buffer of_parent(parent.get(), 64);
    const Buffer foreign(device.pd(), 64);
    const Cq cq(device);
    const Qp qp(device, cq.get(), cq.get(), {.pd = parent.get()});
    qp.connect(qp.number());
    REQUIRE(ibv_dealloc_pd(parent.get()) == EBUSY);
    qp.post({Wr::write(1, of_pd.whole(), of_parent.remote()),
             Wr::write(2, foreign.whole(), of_parent.remote())});
    CHECK(cq.take(2) == ok(1) + failed(2, IBV_WC_LOC_PROT_ERR));
    of_parent.expect(0, of_pd.bytes(0, 64));
    CHECK(of_parent.as_expected());
  }
  CHECK(ibv_dealloc_pd(parent.release()) == 0);
  CHECK(ibv_dealloc_td(thread_domain.release()) == 0);
  CHECK(ibv_dealloc_pd(pd.release()) == 0);

  ibv_parent_domain_init_attr without_pd{};
  CHECK(refusal(ibv_alloc_parent_domain(device.context(), &without_pd)) == EINVAL);
}

}  // namespace
}  // namespace sv::conformance
