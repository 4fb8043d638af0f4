// Keys, ranges, rights and PDs: the status on each side, and memory left alone.
#include "conformance.h"
#include "fixture/flawed_memory.h"

namespace sv::conformance {
namespace {

// One length that fits in a CQE and one that does not; both are a single packet.
constexpr uint32_t kLengths[] = {16, 600};

void check_both_sides_failed(const Pair& p) {
  CHECK(p.local.qp.reaches(IBV_QPS_ERR));
  CHECK(p.remote.qp.reaches(IBV_QPS_ERR));
  CHECK(p.memory_as_expected());
}

TEST_CASE("a SEND or WRITE from bad local memory is LOC_PROT_ERR, and the peer sees nothing") {
  for (const Flaw flaw : kSourceFlaws) {
    for (const ibv_wr_opcode opcode : {IBV_WR_SEND, IBV_WR_RDMA_WRITE}) {
      INFO(name_of(flaw));
      CAPTURE(opcode);
      const Pair p;
      const FlawedMemory source(p.local.device, flaw, 64, 0);
      p.remote.receive_slots(7);
      p.local.qp.post({Wr(1, opcode, source.sge(), p.remote.buffer.remote()), p.write(2)});
      CHECK(p.local.send_cq.take(2) == failed(1, IBV_WC_LOC_PROT_ERR) + flushed(2));
      CHECK(p.local.qp.reaches(IBV_QPS_ERR));

      CHECK(p.remote.qp.state() == IBV_QPS_RTS);
      p.remote.qp.move_to(IBV_QPS_ERR);
      CHECK(p.remote.recv_cq.take(1) == flushed(7));
      CHECK(p.memory_as_expected());
    }
  }
}

TEST_CASE_FIXTURE(Pair, "one bad entry in a gather list fails the WR") {
  const FlawedMemory source(local.device, Flaw::past_end, 64, 0);
  local.qp.post(Wr::write(1, {local.buffer.sge(0, 64), source.sge()}, remote.buffer.remote()));
  CHECK(local.send_cq.take(1) == failed(1, IBV_WC_LOC_PROT_ERR));
  CHECK(memory_as_expected());
}

TEST_CASE_FIXTURE(Pair, "with both keys bad, a WRITE reports the local one") {
  const FlawedMemory source(local.device, Flaw::stale_key, 64, 0);
  const FlawedMemory target(remote.device, Flaw::stale_key, 64, 0);
  local.qp.post(Wr::write(1, source.sge(), target.remote()));
  CHECK(local.send_cq.take(1) == failed(1, IBV_WC_LOC_PROT_ERR));
  CHECK(remote.device.raises_nothing());
}

TEST_CASE_FIXTURE(Pair, "with both keys bad, a READ reports the remote one") {
  const FlawedMemory into(local.device, Flaw::stale_key, 64, 0);
  const FlawedMemory from(remote.device, Flaw::stale_key, 64, 0);
  local.qp.post(Wr::read(1, into.sge(), from.remote()));
  CHECK(local.send_cq.take(1) == failed(1, IBV_WC_REM_ACCESS_ERR));
}

TEST_CASE("a READ into bad local memory is LOC_PROT_ERR, and the peer stays well") {
  for (const Flaw flaw : kFlaws) {
    INFO(name_of(flaw));
    const Pair p;
    const FlawedMemory into(p.local.device, flaw, 64, IBV_ACCESS_LOCAL_WRITE);
    p.local.qp.post(Wr::read(1, into.sge(), p.remote.buffer.remote()));
    CHECK(p.local.send_cq.take(1) == failed(1, IBV_WC_LOC_PROT_ERR));
    CHECK(p.local.qp.reaches(IBV_QPS_ERR));
    CHECK(p.remote.qp.state() == IBV_QPS_RTS);
    CHECK(into.untouched());
  }
}

TEST_CASE("a receive into bad memory is LOC_PROT_ERR there and REM_OP_ERR at the sender") {
  for (const Flaw flaw : kFlaws) {
    for (const uint32_t length : kLengths) {
      INFO(name_of(flaw));
      CAPTURE(length);
      const Pair p;
      const FlawedMemory into(p.remote.device, flaw, length, IBV_ACCESS_LOCAL_WRITE);
      p.remote.qp.receive(7, into.sge());
      p.remote.receive_slots(8);
      p.local.qp.post(Wr::send(1, p.local.buffer.sge(0, length)));
      CHECK(p.local.send_cq.take(1) == failed(1, IBV_WC_REM_OP_ERR));
      CHECK(p.remote.recv_cq.take(2) == failed(7, IBV_WC_LOC_PROT_ERR) + flushed(8));
      CHECK(into.untouched());
      check_both_sides_failed(p);
    }
  }
}

TEST_CASE_FIXTURE(Pair, "a receive's key is checked when the message comes, not at the post") {
  Buffer brief(remote.device.pd(), kSlotBytes);
  remote.qp.receive(7, brief.whole());
  brief.mr.reset();
  local.qp.post(send(1));
  CHECK(local.send_cq.take(1) == failed(1, IBV_WC_REM_OP_ERR));
  CHECK(brief.as_expected());
}

TEST_CASE("a receive one byte short is LOC_LEN_ERR there and REM_INV_REQ_ERR at the sender") {
  for (const uint32_t length : {1U, 16U, 600U, 3000U}) {
    CAPTURE(length);
    Pair p;
    p.remote.qp.receive(7, length == 1 ? Sges() : Sges(p.remote.buffer.sge(0, length - 1)));
    p.remote.qp.receive(8, p.remote.buffer.sge(4000, 4000));
    p.local.qp.post(Wr::send(1, p.local.buffer.sge(0, length)));
    CHECK(p.local.send_cq.take(1) == failed(1, IBV_WC_REM_INV_REQ_ERR));
    CHECK(p.remote.recv_cq.take(2) == failed(7, IBV_WC_LOC_LEN_ERR) + flushed(8));
    p.remote.buffer.accept(0, length - 1);
    check_both_sides_failed(p);
  }
}

TEST_CASE("a WRITE or READ of bad remote memory is REM_ACCESS_ERR, with QP_ACCESS_ERR there") {
  for (const Flaw flaw : kFlaws) {
    for (const bool writes : {true, false}) {
      INFO(name_of(flaw));
      CAPTURE(writes);
      const Pair p;
      const FlawedMemory target(p.remote.device, flaw, 3000,
                                writes ? IBV_ACCESS_REMOTE_WRITE : IBV_ACCESS_REMOTE_READ);
      p.local.qp.post(Wr(1, writes ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ,
                         p.local.buffer.sge(0, 3000), target.remote()));
      CHECK(p.local.send_cq.take(1) == failed(1, IBV_WC_REM_ACCESS_ERR));
      CHECK(target.untouched());
      check_both_sides_failed(p);
    }
  }
}

TEST_CASE_FIXTURE(Pair, "an access error raises QP_ACCESS_ERR at the responder alone") {
  const FlawedMemory target(remote.device, Flaw::past_end, 64, 0);
  local.qp.post(Wr::write(1, local.buffer.sge(0, 64), target.remote()));
  CHECK(local.send_cq.take(1) == failed(1, IBV_WC_REM_ACCESS_ERR));
  CHECK(remote.device.raises(IBV_EVENT_QP_ACCESS_ERR, remote.qp.get()));
  CHECK(local.device.raises_nothing());
}

TEST_CASE_FIXTURE(Pair, "a WRITE with immediate to bad memory fails its receive") {
  const FlawedMemory target(remote.device, Flaw::missing_right, 64, IBV_ACCESS_REMOTE_WRITE);
  remote.receive_slots(7, 2);
  local.qp.post(Wr::write(1, local.buffer.sge(0, 64), target.remote()).with_immediate(1));
  CHECK(local.send_cq.take(1) == failed(1, IBV_WC_REM_ACCESS_ERR));
  const Outcomes receives = remote.recv_cq.take(2);
  INFO(receives);
  CHECK((receives == failed(7, IBV_WC_LOC_ACCESS_ERR) + flushed(8) ||
         receives == failed(7, IBV_WC_LOC_PROT_ERR) + flushed(8)));
  CHECK(target.untouched());
  check_both_sides_failed(*this);
}

TEST_CASE("an opcode that qp_access_flags lacks is REM_INV_REQ_ERR") {
  for (const bool writes : {true, false}) {
    CAPTURE(writes);
    const unsigned right = writes ? IBV_ACCESS_REMOTE_WRITE : IBV_ACCESS_REMOTE_READ;
    Pair p({.path = {.access = kRemoteAccess & ~right}});
    p.local.qp.post(writes ? p.read(1) : p.write(1));
    p.local.qp.post(writes ? p.write(2) : p.read(2));
    CHECK(p.local.send_cq.take(2) == ok(1) + failed(2, IBV_WC_REM_INV_REQ_ERR));
    writes ? p.expect_read(1) : p.expect_written(1);
    check_both_sides_failed(p);
  }
}

TEST_CASE_FIXTURE(Pair, "the first and last byte of a region can be used, with its rights alone") {
  const Buffer source(local.device.pd(), 100, 0);
  Buffer sink(local.device.pd(), 100, IBV_ACCESS_LOCAL_WRITE);
  Buffer writable(remote.device.pd(), 100, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
  const Buffer readable(remote.device.pd(), 100, IBV_ACCESS_REMOTE_READ);
  for (const size_t offset : {0, 99}) {
    local.qp.post({Wr::write(1, source.sge(offset, 1), writable.remote(offset)),
                   Wr::read(2, sink.sge(offset, 1), readable.remote(offset))});
    CHECK(local.send_cq.take(2) == ok(1, 2));
    writable.expect(offset, source.bytes(offset, 1));
    sink.expect(offset, readable.bytes(offset, 1));
  }
  CHECK(writable.as_expected());
  CHECK(sink.as_expected());
}

TEST_CASE_FIXTURE(Pair, "a key that worked stops working when its region is deregistered") {
  Buffer brief(remote.device.pd(), 64);
  const Wr wr = Wr::write(1, local.buffer.sge(0, 64), brief.remote());
  local.qp.post(wr);
  CHECK(local.send_cq.take(1) == ok(1));
  brief.mr.reset();
  brief.store(0, noise(64));
  local.qp.post(wr);
  CHECK(local.send_cq.take(1) == failed(1, IBV_WC_REM_ACCESS_ERR));
  CHECK(brief.as_expected());
}

TEST_CASE_FIXTURE(Pair, "a key is of no use on another context's QP") {
  local.qp.post(Wr::write(1, local.buffer.sge(0, 64), local.buffer.remote(1000)));
  CHECK(local.send_cq.take(1) == failed(1, IBV_WC_REM_ACCESS_ERR));
  CHECK(memory_as_expected());
}

}  // namespace
}  // namespace sv::conformance
