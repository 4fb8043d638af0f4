// Posting through the ibv_wr_* calls.
#include <atomic>

#include "conformance.h"
#include "fixture/flawed_memory.h"
#include "fixture/threads.h"

namespace sv::conformance {
namespace {

constexpr uint64_t kSends = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM;
constexpr uint64_t kBasics = kSends | IBV_QP_EX_WITH_RDMA_WRITE |
                             IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM | IBV_QP_EX_WITH_RDMA_READ;

bool has_operations(uint64_t operations) {
  const Device device;
  const Cq cq(device);
  ibv_qp_init_attr_ex request{.send_cq = cq.get(),
                              .recv_cq = cq.get(),
                              .cap = {1, 1, 1, 1},
                              .qp_type = IBV_QPT_RC,
                              .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
                              .pd = device.pd(),
                              .send_ops_flags = operations};
  return refusal(ibv_create_qp_ex(device.context(), &request)) != EOPNOTSUPP;
}

struct Builder : Pair {
  explicit Builder(uint64_t operations = kBasics, ibv_qp_type type = IBV_QPT_RC)
      : Pair({.qp = {.type = type, .send_ops = operations}}), qp(ibv_qp_to_qp_ex(local.qp.get())) {}

  ibv_qp_ex* next(uint64_t id, unsigned flags = IBV_SEND_SIGNALED) const {
    qp->wr_id = id;
    qp->wr_flags = flags;
    return qp;
  }
  void set(const ibv_sge& sge) const { ibv_wr_set_sge(qp, sge.lkey, sge.addr, sge.length); }
  void set_message(uint64_t id) const { set(message(local.buffer, id)); }
  uint32_t rkey() const { return remote.buffer.mr->rkey; }
  uint64_t far(uint64_t id) const { return slot(remote.buffer, id).addr; }
  void add_write(uint64_t id, unsigned flags = IBV_SEND_SIGNALED) const {
    ibv_wr_rdma_write(next(id, flags), rkey(), far(id));
    set_message(id);
  }

  ibv_qp_ex* qp;
};

TEST_CASE("the builders of SEND, WRITE and READ work in one batch, mixed with ibv_post_send") {
  NEEDS(has_operations(kBasics), "the ibv_wr_* calls");
  Builder b;
  b.remote.receive_slots(1, 3);
  ibv_wr_start(b.qp);
  ibv_wr_send(b.next(1));
  b.set_message(1);
  ibv_wr_send_imm(b.next(2), 22);
  b.set_message(2);
  ibv_wr_rdma_write_imm(b.next(3), b.rkey(), b.far(3), 33);
  b.set_message(3);
  b.add_write(4, 0);
  ibv_wr_rdma_read(b.next(5), b.rkey(), b.far(5));
  b.set_message(5);
  REQUIRE(ibv_wr_complete(b.qp) == 0);
  b.local.qp.post(b.read(6));

  CHECK(b.local.send_cq.take(5) == ok(1, 3) + ok(5, 2));
  CHECK((b.remote.recv_cq.success().wc_flags & IBV_WC_WITH_IMM) == 0);
  CHECK(b.remote.recv_cq.success().imm_data == 22);
  CHECK(b.remote.recv_cq.success().imm_data == 33);
  b.expect_written(1, 4);
  b.expect_read(5, 2);
  CHECK(b.memory_as_expected());
}

TEST_CASE("the list setters concatenate, and the inline ones copy at once") {
  NEEDS(has_operations(kBasics), "the ibv_wr_* calls");
  Builder b;
  const Bytes original = noise(40);
  Bytes scratch = original;
  ibv_wr_start(b.qp);
  ibv_wr_rdma_write(b.next(1), b.rkey(), b.far(1));
  const ibv_sge sges[] = {b.local.buffer.sge(500, 10), b.local.buffer.sge(0, 20)};
  ibv_wr_set_sge_list(b.qp, 2, sges);
  ibv_wr_rdma_write(b.next(2), b.rkey(), b.far(2));
  ibv_wr_set_inline_data(b.qp, scratch.data(), 40);
  ibv_wr_rdma_write(b.next(3), b.rkey(), b.far(3));
  const ibv_data_buf pieces[] = {{scratch.data(), 15}, {&scratch[15], 25}};
  ibv_wr_set_inline_data_list(b.qp, 2, pieces);
  for (uint8_t& byte : scratch) byte = ~byte;
  REQUIRE(ibv_wr_complete(b.qp) == 0);

  CHECK(b.local.send_cq.take(3) == ok(1, 3));
  b.remote.buffer.expect(kSlotBytes, b.local.buffer.bytes(500, 10));
  b.remote.buffer.expect(kSlotBytes + 10, b.local.buffer.bytes(0, 20));
  b.remote.buffer.expect(2 * kSlotBytes, original);
  b.remote.buffer.expect(3 * kSlotBytes, original);
  CHECK(b.memory_as_expected());
}

TEST_CASE("a datagram can be built, with its address before or after its data") {
  NEEDS(has_operations(kSends), "the ibv_wr_* calls");
  Builder b(kSends, IBV_QPT_UD);
  b.remote.receive_slots(1, 2);
  ibv_wr_start(b.qp);
  ibv_wr_send(b.next(1));
  ibv_wr_set_ud_addr(b.qp, b.local.ah.get(), b.remote.qp.number(), kQkey);
  b.set_message(1);
  ibv_wr_send(b.next(2));
  b.set_message(2);
  ibv_wr_set_ud_addr(b.qp, b.local.ah.get(), b.remote.qp.number(), kQkey);
  REQUIRE(ibv_wr_complete(b.qp) == 0);
  CHECK(b.local.send_cq.take(2) == ok(1, 2));
  CHECK(b.remote.recv_cq.take(2) == ok(1, 2));
  b.expect_sent(1, 2);
  CHECK(b.memory_as_expected());
}

TEST_CASE("a batch that is aborted, or that has one fault, is dropped whole") {
  NEEDS(has_operations(kBasics), "the ibv_wr_* calls");
  Builder b;
  const ibv_qp_cap& capacity = b.local.qp.capacity();
  ibv_wr_start(b.qp);
  b.add_write(1);
  ibv_wr_abort(b.qp);

  ibv_wr_start(b.qp);
  for (uint32_t i = 0; i <= capacity.max_send_wr; ++i) b.add_write(2);
  CHECK(ibv_wr_complete(b.qp) == ENOMEM);

  ibv_wr_start(b.qp);
  b.add_write(3);
  ibv_wr_rdma_write(b.next(4), b.rkey(), b.far(4));
  const std::vector too_many(capacity.max_send_sge + 1, b.local.buffer.sge(0, 1));
  ibv_wr_set_sge_list(b.qp, too_many.size(), too_many.data());
  b.add_write(5);
  CHECK(ibv_wr_complete(b.qp) != 0);

  ibv_wr_start(b.qp);
  ibv_wr_rdma_write(b.next(6), b.rkey(), b.far(6));
  ibv_wr_set_inline_data(b.qp, b.local.buffer.data(), capacity.max_inline_data + 1);
  CHECK(ibv_wr_complete(b.qp) != 0);

  ibv_wr_start(b.qp);
  CHECK(ibv_wr_complete(b.qp) == 0);
  ibv_wr_start(b.qp);
  for (uint32_t i = 1; i <= capacity.max_send_wr; ++i)
    b.add_write(7, i == 1 ? IBV_SEND_SIGNALED : 0);
  CHECK(ibv_wr_complete(b.qp) == 0);
  CHECK(b.local.send_cq.take(1) == ok(7));
  CHECK(b.local.send_cq.stays_empty());
  b.expect_written(7);
  CHECK(b.memory_as_expected());
}

TEST_CASE("a batch is flushed in ERR, and refused in RESET") {
  NEEDS(has_operations(kBasics), "the ibv_wr_* calls");
  const Builder b;
  b.local.qp.move_to(IBV_QPS_ERR);
  ibv_wr_start(b.qp);
  b.add_write(1, 0);
  CHECK(ibv_wr_complete(b.qp) == 0);
  CHECK(b.local.send_cq.take(1) == flushed(1));
  b.local.qp.move_to(IBV_QPS_RESET);
  ibv_wr_start(b.qp);
  b.add_write(2);
  CHECK(ibv_wr_complete(b.qp) == EINVAL);
  CHECK(b.memory_as_expected());
}

TEST_CASE("atomics can be built") {
  constexpr uint64_t kAtomics =
      IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD | IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP;
  NEEDS(has_operations(kAtomics), "the ibv_wr_* calls for atomics");
  Builder b(kAtomics);
  b.remote.buffer.store_word(0, 10);
  ibv_wr_start(b.qp);
  ibv_wr_atomic_fetch_add(b.next(1), b.rkey(), b.far(0), 5);
  b.set(b.local.buffer.sge(0, 8));
  ibv_wr_atomic_cmp_swp(b.next(2), b.rkey(), b.far(0), 15, 99);
  b.set(b.local.buffer.sge(8, 8));
  REQUIRE(ibv_wr_complete(b.qp) == 0);
  CHECK(b.local.send_cq.take(2) == ok(1, 2));
  b.local.buffer.expect_word(0, 10);
  b.local.buffer.expect_word(8, 15);
  b.remote.buffer.expect_word(0, 99);
  CHECK(b.memory_as_expected());
}

TEST_CASE("binds and invalidations can be built") {
  constexpr uint64_t kWindows =
      IBV_QP_EX_WITH_BIND_MW | IBV_QP_EX_WITH_LOCAL_INV | IBV_QP_EX_WITH_SEND_WITH_INV;
  NEEDS(has_operations(kWindows), "the ibv_wr_* calls for windows");
  const Builder b(kWindows);
  b.local.qp.move_to(IBV_QPS_RESET);
  b.local.qp.connect(b.local.qp.number());
  const Buffer region(b.local.device.pd(), 64, IBV_ACCESS_MW_BIND);
  const auto window = own(ibv_alloc_mw(b.local.device.pd(), IBV_MW_TYPE_2));
  const ibv_mw_bind_info range{region.mr.get(), region.address(), 64, IBV_ACCESS_REMOTE_READ};
  const uint32_t first = ibv_inc_rkey(window->rkey);
  const uint32_t second = ibv_inc_rkey(first);
  b.local.receive_slots(9);
  ibv_wr_start(b.qp);
  ibv_wr_bind_mw(b.next(1), window.get(), first, &range);
  window->rkey = first;
  ibv_wr_local_inv(b.next(2), first);
  ibv_wr_bind_mw(b.next(3), window.get(), second, &range);
  ibv_wr_send_inv(b.next(4), second);
  b.set_message(4);
  REQUIRE(ibv_wr_complete(b.qp) == 0);
  CHECK(b.local.send_cq.take(4) == ok(1, 4));
  CHECK(b.local.recv_cq.success().invalidated_rkey == second);
}

Outcomes write_atomically(const Builder& b, Remote target, uint64_t value) {
  ibv_wr_start(b.qp);
  ibv_wr_atomic_write(b.next(1), target.rkey, target.address, &value);
  value = ~value;
  must(ibv_wr_complete(b.qp), "ibv_wr_complete");
  return b.local.send_cq.take(1);
}

TEST_CASE("an atomic write stores 8 aligned bytes, taken during the call") {
  NEEDS(has_operations(IBV_QP_EX_WITH_ATOMIC_WRITE), "atomic write");
  Builder b(IBV_QP_EX_WITH_ATOMIC_WRITE);
  CHECK(write_atomically(b, b.remote.buffer.remote(8), 0x0102030405060708) == ok(1));
  b.remote.buffer.expect_word(8, 0x0102030405060708);
  CHECK(write_atomically(b, b.remote.buffer.remote(20), 1) == failed(1, IBV_WC_REM_INV_REQ_ERR));
  CHECK(b.memory_as_expected());
}

TEST_CASE("an atomic write is not undone by another QP's fetch-and-add") {
  constexpr uint64_t kSteps = 20000;
  NEEDS(has_operations(IBV_QP_EX_WITH_ATOMIC_WRITE), "atomic write");
  const Builder b(IBV_QP_EX_WITH_ATOMIC_WRITE);
  const Endpoint adder;
  const Qp responder(b.remote.device, b.remote.send_cq.get(), b.remote.recv_cq.get());
  connect(adder.qp, responder);
  const Remote word = b.remote.buffer.remote();
  std::atomic<uint64_t> written = 0;
  uint64_t undone = 0;
  REQUIRE(write_atomically(b, word, 0) == ok(1));
  in_parallel(2, [&](int role) {
    if (role == 0) {
      for (uint64_t step = 1; step <= kSteps; written = step++)
        write_atomically(b, word, step << 32);
      return;
    }
    for (uint64_t least = 0; least < kSteps && b.local.qp.state() == IBV_QPS_RTS;) {
      least = written;
      adder.qp.post(Wr::fetch_add(1, adder.buffer.sge(0, 8), word, 1));
      adder.send_cq.success();
      if (adder.buffer.word(0) >> 32 < least) ++undone;
    }
  });
  CHECK(undone == 0);
}

TEST_CASE("an atomic write to bad memory is REM_ACCESS_ERR") {
  NEEDS(has_operations(IBV_QP_EX_WITH_ATOMIC_WRITE), "atomic write");
  for (const Flaw flaw : kFlaws) {
    INFO(name_of(flaw));
    const Builder b(IBV_QP_EX_WITH_ATOMIC_WRITE);
    const FlawedMemory target(b.remote.device, flaw, 8, IBV_ACCESS_REMOTE_WRITE, 8);
    CHECK(write_atomically(b, target.remote(), 1) == failed(1, IBV_WC_REM_ACCESS_ERR));
    CHECK(target.untouched());
  }
}

TEST_CASE("an operation that the device lacks is refused when the QP is made") {
  CHECK_FALSE(has_operations(IBV_QP_EX_WITH_TSO));
}

TEST_CASE("the batches of several threads do not interleave") {
  NEEDS(has_operations(kBasics), "the ibv_wr_* calls");
  Builder b;
  for (int round = 0; round < 20; ++round) {
    in_parallel(4, [&](int thread) {
      ibv_wr_start(b.qp);
      for (int i = 0; i < 4; ++i) b.add_write(4 * thread + i);
      must(ibv_wr_complete(b.qp), "ibv_wr_complete");
    });
    for (int batch = 0; batch < 4; ++batch) {
      const Outcomes outcomes = b.local.send_cq.take(4);
      REQUIRE(outcomes == ok(outcomes.list.at(0).id / 4 * 4, 4));
    }
  }
  b.expect_written(0, 16);
  CHECK(b.memory_as_expected());
}

}  // namespace
}  // namespace sv::conformance
