// Each limit that ibv_query_device states can be reached, and one more is refused.
#include <deque>

#include "conformance.h"

namespace sv::conformance {
namespace {

// Makes `room` objects, is refused the next, and can make one again after destroying one.
template <typename Make>
void check_count(int room, Make make) {
  std::vector<decltype(own(make()))> objects;
  objects.reserve(room);
  for (int i = 0; i < room; ++i) {
    objects.emplace_back(make());
    if (!objects.back()) FAIL("only ", i, " of ", room, " could be made: errno ", errno);
  }
  CHECK(refusal(make()) == ENOMEM);
  objects.pop_back();
  CHECK(refusal(make()) == 0);
}

TEST_CASE_FIXTURE(Device, "max_pd" * slow()) {
  check_count(limits().max_pd - 1, [&] { return ibv_alloc_pd(context()); });
}

TEST_CASE_FIXTURE(Device, "max_mr" * slow()) {
  uint64_t word = 0;
  check_count(limits().max_mr, [&] { return ibv_reg_mr(pd(), &word, sizeof word, 0); });
}

TEST_CASE_FIXTURE(Device, "max_mw" * slow()) {
  NEEDS(has(IBV_DEVICE_MEM_WINDOW), "memory windows");
  check_count(limits().max_mw, [&] { return ibv_alloc_mw(pd(), IBV_MW_TYPE_1); });
}

TEST_CASE_FIXTURE(Device, "max_ah" * slow()) {
  ibv_ah_attr to_self = route();
  check_count(limits().max_ah, [&] { return ibv_create_ah(pd(), &to_self); });
}

TEST_CASE_FIXTURE(Device, "max_cq" * slow()) {
  check_count(limits().max_cq, [&] { return ibv_create_cq(context(), 1, nullptr, nullptr, 0); });
}

TEST_CASE_FIXTURE(Device, "max_srq" * slow()) {
  NEEDS(limits().max_srq > 0, "shared receive queues");
  check_count(limits().max_srq, [&] {
    ibv_srq_init_attr request{.attr = {.max_wr = 1, .max_sge = 1}};
    return ibv_create_srq(pd(), &request);
  });
}

TEST_CASE_FIXTURE(Device, "max_qp" * slow()) {
  const Cq cq(*this);
  check_count(limits().max_qp, [&] {
    ibv_qp_init_attr request{
        .send_cq = cq.get(), .recv_cq = cq.get(), .cap = {1, 1, 1, 1}, .qp_type = IBV_QPT_RC};
    return ibv_create_qp(pd(), &request);
  });
}

TEST_CASE_FIXTURE(Device, "max_mcast_grp and max_mcast_qp_attach" * slow()) {
  NEEDS(limits().max_mcast_grp > 0, "multicast");
  const Cq cq(*this);
  std::deque<Qp> qps;
  for (int i = 0; i <= limits().max_mcast_qp_attach; ++i) {
    qps.emplace_back(*this, cq.get(), cq.get(), QpOptions{.type = IBV_QPT_UD});
  }
  const auto call = [&](auto verb, int qp, int group) {
    ibv_gid gid{.raw = {0xff, 0x12}};
    gid.raw[14] = group >> 8;
    gid.raw[15] = group;
    return verb(qps[qp].get(), &gid, 0xc000 + group % 0x3fff);
  };

  const int groups = limits().max_mcast_grp;
  for (int group = 0; group < groups; ++group) CHECK(call(ibv_attach_mcast, 0, group) == 0);
  CHECK(call(ibv_attach_mcast, 0, groups) == ENOMEM);
  for (int group = 0; group < groups; ++group) CHECK(call(ibv_detach_mcast, 0, group) == 0);

  const int members = limits().max_mcast_qp_attach;
  for (int qp = 0; qp < members; ++qp) CHECK(call(ibv_attach_mcast, qp, groups) == 0);
  CHECK(call(ibv_attach_mcast, members, groups) == ENOMEM);
  for (int qp = 0; qp < members; ++qp) CHECK(call(ibv_detach_mcast, qp, groups) == 0);
}

TEST_CASE("max_qp_wr" * slow()) {
  const int most = Device().limits().max_qp_wr;
  const auto depth = static_cast<uint32_t>(most);
  Pair p({.qp = {.send_wr = depth, .recv_wr = depth}, .cq_entries = most});
  p.remote.receive_slots(0, depth);
  CHECK(p.remote.qp.try_receive(0, {}) == ENOMEM);
  for (uint64_t id = 0; id < depth; ++id) p.local.qp.post(p.send(id));
  CHECK(p.local.qp.try_post(p.send(0)) == ENOMEM);
  CHECK(p.local.send_cq.take(depth) == ok(0, depth));
  CHECK(p.remote.recv_cq.take(depth) == ok(0, depth));
  p.expect_sent(0, 64);
  CHECK(p.memory_as_expected());
}

TEST_CASE_FIXTURE(Device, "max_cqe" * slow()) {
  const Cq cq(*this, limits().max_cqe);
  const uint32_t depth = limits().max_qp_wr;
  std::deque<Qp> qps;
  for (uint32_t id = 0; id < static_cast<uint32_t>(limits().max_cqe); ++id) {
    if (id % depth == 0) {
      qps.emplace_back(*this, cq.get(), cq.get(),
                       QpOptions{.send_wr = depth, .sges = 1, .inline_bytes = 0});
      qps.back().connect(qps.back().number());
    }
    qps.back().post(Wr::write(id, {}, {}));
  }
  CHECK(raises_nothing());
  int successes = 0;
  for (const ibv_wc& wc : cq.collect(limits().max_cqe, 256))
    successes += wc.status == IBV_WC_SUCCESS;
  CHECK(successes == limits().max_cqe);
}

TEST_CASE("max_sge and max_sge_rd") {
  const ibv_device_attr limits = Device().limits();
  Pair p({.qp = {.sges = static_cast<uint32_t>(limits.max_sge)}});
  const auto spread = [](const Buffer& buffer, size_t start, int count) {
    Sges sges;
    for (int i = 0; i < count; ++i) sges.list.push_back(buffer.sge(start + 8 * i, 5));
    return sges;
  };
  p.remote.qp.receive(1, spread(p.remote.buffer, 0, limits.max_sge));
  p.local.qp.post(
      {Wr::send(1, spread(p.local.buffer, 0, limits.max_sge)),
       Wr::read(2, spread(p.local.buffer, 4096, limits.max_sge_rd), p.remote.buffer.remote(4096))});
  CHECK(p.local.send_cq.take(2) == ok(1, 2));
  CHECK(p.remote.recv_cq.take(1) == ok(1));
  for (int i = 0; i < limits.max_sge; ++i)
    p.remote.buffer.expect(8 * i, p.local.buffer.bytes(8 * i, 5));
  for (int i = 0; i < limits.max_sge_rd; ++i) {
    p.local.buffer.expect(4096 + 8 * i, p.remote.buffer.bytes(4096 + 5 * i, 5));
  }
  CHECK(p.memory_as_expected());
}

TEST_CASE("max_qp_rd_atom and max_qp_init_rd_atom") {
  const ibv_device_attr limits = Device().limits();
  Pair p({.path = {.rd_atomic = static_cast<uint8_t>(limits.max_qp_init_rd_atom),
                   .dest_rd_atomic = static_cast<uint8_t>(limits.max_qp_rd_atom)}});
  CHECK(p.local.qp.query().max_rd_atomic == limits.max_qp_init_rd_atom);
  CHECK(p.local.qp.query().max_dest_rd_atomic == limits.max_qp_rd_atom);
  for (uint64_t id = 0; id < 16; ++id) p.local.qp.post(p.read(id));
  CHECK(p.local.send_cq.take(16) == ok(0, 16));
  p.expect_read(0, 16);
  CHECK(p.memory_as_expected());
}

TEST_CASE("max_msg_sz" * slow()) {
  // Every entry of both lists is the same memory, so the largest message needs little of it.
  constexpr uint32_t kPieces = 16;
  const uint32_t most = Device().port().max_msg_sz;
  const uint32_t piece = most / kPieces;
  REQUIRE(piece * kPieces == most);
  Pair p({.qp = {.sges = kPieces + 1}, .path = {.timeout = 20}, .bytes = piece});
  Sges from;
  Sges into;
  from.list.assign(kPieces, p.local.buffer.whole());
  into.list.assign(kPieces, p.remote.buffer.whole());
  p.remote.qp.receive(1, into);
  p.local.qp.post(Wr::send(1, from));
  CHECK(p.local.send_cq.take(1) == ok(1));
  CHECK(p.remote.recv_cq.success().byte_len == most);
  p.remote.buffer.expect(0, p.local.buffer.bytes(0, piece));
  CHECK(p.memory_as_expected());

  from.list.push_back(p.local.buffer.sge(0, 1));
  const int error = p.local.qp.try_post(Wr::send(2, from));
  if (error == 0) {
    CHECK(p.local.send_cq.take(1) == failed(2, IBV_WC_LOC_LEN_ERR));
  } else {
    CHECK(error == EINVAL);
  }
}

}  // namespace
}  // namespace sv::conformance
