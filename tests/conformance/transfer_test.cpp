// SEND, RDMA WRITE and RDMA READ move the right bytes, and only those.
#include "conformance.h"

namespace sv::conformance {
namespace {

// Around the sizes at which a device changes its method: in the CQE, inline, one packet, several.
constexpr uint32_t kSizes[] = {1,   2,   7,    8,    9,    31,   32,   33,   63,    64,    65,
                               255, 257, 1023, 1024, 1025, 2048, 4095, 4097, 65536, 200003};
constexpr ibv_qp_type kConnectedTypes[] = {IBV_QPT_RC, IBV_QPT_UC};
constexpr size_t kRoomy = 200100;
constexpr uint32_t kImmediate = 0xfeedc0de;

TEST_CASE("a SEND of any size and alignment arrives whole") {
  for (const ibv_qp_type type : kConnectedTypes) {
    CAPTURE(type);
    Pair p({.qp = {.type = type}, .bytes = kRoomy});
    for (const uint32_t size : kSizes) {
      CAPTURE(size);
      p.local.buffer.store(3, noise(size));
      p.remote.qp.receive(2, p.remote.buffer.sge(5, size + 9));
      p.local.qp.post(Wr::send(1, p.local.buffer.sge(3, size)));

      const ibv_wc received = p.remote.recv_cq.success();
      CHECK(received.wr_id == 2);
      CHECK(received.opcode == IBV_WC_RECV);
      CHECK(received.byte_len == size);
      CHECK(received.qp_num == p.remote.qp.number());
      CHECK((received.wc_flags & (IBV_WC_WITH_IMM | IBV_WC_WITH_INV)) == 0);
      const ibv_wc sent = p.local.send_cq.success();
      CHECK(sent.wr_id == 1);
      CHECK(sent.opcode == IBV_WC_SEND);
      CHECK(sent.qp_num == p.local.qp.number());
      p.remote.buffer.expect(5, p.local.buffer.bytes(3, size));
      CHECK(p.memory_as_expected());
    }
  }
}

TEST_CASE("a WRITE of any size and alignment arrives whole and takes no receive") {
  for (const ibv_qp_type type : kConnectedTypes) {
    CAPTURE(type);
    Pair p({.qp = {.type = type}, .bytes = kRoomy});
    for (const uint32_t size : kSizes) {
      CAPTURE(size);
      p.local.buffer.store(3, noise(size));
      p.remote.qp.receive(size, {});
      // The empty SEND tells when the WRITE has landed, which a UC completion does not.
      p.local.qp.post({Wr::write(1, p.local.buffer.sge(3, size), p.remote.buffer.remote(5)),
                       Wr::send(2, {}).unsignaled()});

      CHECK(p.local.send_cq.success().opcode == IBV_WC_RDMA_WRITE);
      CHECK(p.remote.recv_cq.success().byte_len == 0);
      p.remote.buffer.expect(5, p.local.buffer.bytes(3, size));
      CHECK(p.memory_as_expected());
    }
  }
}

TEST_CASE("a READ of any size and alignment arrives whole and reports its length") {
  Pair p({.bytes = kRoomy});
  for (const uint32_t size : kSizes) {
    CAPTURE(size);
    p.remote.buffer.store(5, noise(size));
    p.local.qp.post(Wr::read(1, p.local.buffer.sge(3, size), p.remote.buffer.remote(5)));

    const ibv_wc wc = p.local.send_cq.success();
    CHECK(wc.opcode == IBV_WC_RDMA_READ);
    CHECK(wc.byte_len == size);
    p.local.buffer.expect(3, p.remote.buffer.bytes(5, size));
    CHECK(p.memory_as_expected());
  }
  CHECK(p.remote.recv_cq.stays_empty());
}

TEST_CASE("every path MTU carries messages of several packets") {
  const ibv_mtu largest = Device().port().active_mtu;
  for (int mtu = IBV_MTU_256; mtu <= largest; ++mtu) {
    CAPTURE(mtu);
    Pair p({.path = {.mtu = static_cast<ibv_mtu>(mtu)}, .bytes = 27000});
    p.remote.qp.receive(1, p.remote.buffer.sge(0, 9000));
    p.local.qp.post({Wr::send(1, p.local.buffer.sge(0, 9000)),
                     Wr::write(2, p.local.buffer.sge(9000, 9000), p.remote.buffer.remote(9000)),
                     Wr::read(3, p.local.buffer.sge(18000, 9000), p.remote.buffer.remote(18000))});
    CHECK(p.local.send_cq.take(3) == ok(1, 3));
    CHECK(p.remote.recv_cq.take(1) == ok(1));
    p.remote.buffer.expect(0, p.local.buffer.bytes(0, 18000));
    p.local.buffer.expect(18000, p.remote.buffer.bytes(18000, 9000));
    CHECK(p.memory_as_expected());
  }
}

TEST_CASE("immediate data comes with a SEND or a WRITE, and a WRITE leaves the receive's buffer") {
  for (const ibv_qp_type type : kConnectedTypes) {
    CAPTURE(type);
    Pair p({.qp = {.type = type}});
    p.remote.receive_slots(1);
    p.remote.receive_slots(9);
    p.local.qp.post({p.send(1).with_immediate(kImmediate), p.write(2).with_immediate(0)});

    CHECK(p.local.send_cq.success().opcode == IBV_WC_SEND);
    CHECK(p.local.send_cq.success().opcode == IBV_WC_RDMA_WRITE);
    const ibv_wc sent = p.remote.recv_cq.success();
    CHECK(sent.opcode == IBV_WC_RECV);
    CHECK((sent.wc_flags & IBV_WC_WITH_IMM) != 0);
    CHECK(sent.imm_data == kImmediate);
    const ibv_wc written = p.remote.recv_cq.success();
    CHECK(written.wr_id == 9);
    CHECK(written.opcode == IBV_WC_RECV_RDMA_WITH_IMM);
    CHECK((written.wc_flags & IBV_WC_WITH_IMM) != 0);
    CHECK(written.imm_data == 0);
    CHECK(written.byte_len == kMessageBytes);
    p.expect_written(1, 2);
    CHECK(p.memory_as_expected());
  }
}

TEST_CASE("lists are gathered and scattered in order, across regions and empty entries") {
  for (const uint32_t unit : {1U, 10U, 400U}) {
    CAPTURE(unit);
    Pair p;
    Buffer& from = p.local.buffer;
    Buffer& into = p.remote.buffer;
    const Buffer other_source(p.local.device.pd(), 2 * unit);
    Buffer other_target(p.remote.device.pd(), 3 * unit);
    const Sges pieces{from.sge(5000, unit), from.sge(9, 0), other_source.whole(),
                      from.sge(0, 3 * unit)};
    p.remote.qp.receive(
        1, {into.sge(7000, 2 * unit), other_target.whole(), into.sge(0, 0), into.sge(1, 2 * unit)});
    p.local.qp.post({Wr::send(1, pieces), Wr::write(2, pieces, into.remote(3000))});

    CHECK(p.local.send_cq.take(2) == ok(1, 2));
    CHECK(p.remote.recv_cq.success().byte_len == 6 * unit);
    into.expect(3000, from.bytes(5000, unit));
    into.expect(3000 + unit, other_source.bytes(0, 2 * unit));
    into.expect(3000 + 3 * unit, from.bytes(0, 3 * unit));
    into.expect(7000, into.bytes(3000, 2 * unit));
    other_target.expect(0, into.bytes(3000 + 2 * unit, 3 * unit));
    into.expect(1, into.bytes(3000 + 5 * unit, unit));
    CHECK(p.memory_as_expected());
    CHECK(other_target.as_expected());

    p.local.qp.post(Wr::read(3, {from.sge(6000, unit), from.sge(1, 4 * unit)}, into.remote(2)));
    CHECK(p.local.send_cq.success().byte_len == 5 * unit);
    from.expect(6000, into.bytes(2, unit));
    from.expect(1, into.bytes(2 + unit, 4 * unit));
    CHECK(p.memory_as_expected());
  }
}

TEST_CASE_FIXTURE(Pair, "a zero-length SEND takes a receive and writes nothing") {
  remote.qp.receive(1, {});
  remote.receive_slots(2, 2);
  local.qp.post(
      {Wr::send(1, {}), Wr::send(2, local.buffer.sge(0, 0)), Wr::send(3, {}).with_immediate(7)});
  CHECK(local.send_cq.take(3) == ok(1, 3));
  for (int i = 0; i < 3; ++i) CHECK(remote.recv_cq.success().byte_len == 0);
  CHECK(memory_as_expected());
}

TEST_CASE_FIXTURE(Pair, "a zero-length READ or WRITE succeeds whatever its rkey") {
  const Remote nowhere{.address = 0x10, .rkey = 0x7fffff01};
  remote.qp.receive(1, {});
  local.qp.post({Wr::write(1, {}, nowhere), Wr::read(2, {}, nowhere),
                 Wr::write(3, {}, nowhere).with_immediate(kImmediate)});
  CHECK(local.send_cq.take(3) == ok(1, 3));
  const ibv_wc wc = remote.recv_cq.success();
  CHECK(wc.byte_len == 0);
  CHECK(wc.imm_data == kImmediate);
  CHECK(memory_as_expected());
}

TEST_CASE("inline data needs no key and is copied during the post") {
  Pair p({.qp = {.inline_bytes = 200}});
  for (const uint32_t size : {2U, 64U, p.local.qp.capacity().max_inline_data}) {
    CAPTURE(size);
    const Bytes original = noise(size);
    Bytes scratch = original;
    const auto address = reinterpret_cast<uintptr_t>(scratch.data());
    const Sges halves{{address, 1, 0xbad}, {address + 1, size - 1, 0xbad}};
    // With no receive posted yet, the device must keep the bytes for its retries.
    p.local.qp.post(
        {Wr::send(1, halves).with_flags(IBV_SEND_INLINE),
         Wr::write(2, halves, p.remote.buffer.remote(4096)).with_flags(IBV_SEND_INLINE)});
    for (uint8_t& byte : scratch) byte = ~byte;
    p.remote.qp.receive(1, p.remote.buffer.sge(0, size));

    CHECK(p.local.send_cq.take(2) == ok(1, 2));
    CHECK(p.remote.recv_cq.success().byte_len == size);
    p.remote.buffer.expect(0, original);
    p.remote.buffer.expect(4096, original);
    CHECK(p.memory_as_expected());
  }
}

TEST_CASE_FIXTURE(Pair, "a fenced WRITE or SEND carries what the READ before it fetched") {
  const ibv_sge relay = local.buffer.sge(0, 2500);
  remote.qp.receive(1, remote.buffer.sge(5500, 2500));
  local.qp.post({Wr::read(1, relay, remote.buffer.remote(0)).unsignaled(),
                 Wr::write(2, relay, remote.buffer.remote(2800)).with_flags(IBV_SEND_FENCE),
                 Wr::send(3, relay).with_flags(IBV_SEND_FENCE)});
  CHECK(local.send_cq.take(2) == ok(2, 2));
  CHECK(remote.recv_cq.take(1) == ok(1));
  const Bytes fetched = remote.buffer.bytes(0, 2500);
  local.buffer.expect(0, fetched);
  remote.buffer.expect(2800, fetched);
  remote.buffer.expect(5500, fetched);
  CHECK(memory_as_expected());
}

TEST_CASE_FIXTURE(Pair, "WRITEs land in order, and a READ sees those before it") {
  const Remote target = remote.buffer.remote(0);
  local.qp.post({Wr::write(1, local.buffer.sge(0, 3000), target),
                 Wr::write(2, local.buffer.sge(3000, 10), target),
                 Wr::read(3, local.buffer.sge(4000, 3000), target)});
  CHECK(local.send_cq.take(3) == ok(1, 3));
  remote.buffer.expect(0, local.buffer.bytes(0, 3000));
  remote.buffer.expect(0, local.buffer.bytes(3000, 10));
  local.buffer.expect(4000, remote.buffer.bytes(0, 3000));
  CHECK(memory_as_expected());
}

TEST_CASE_FIXTURE(Pair, "a WRITE lands though neither side polls") {
  local.buffer.store_word(0, 42);
  local.qp.post(Wr::write(1, local.buffer.sge(0, 8), remote.buffer.remote(0)).unsignaled());
  const Stopwatch watch;
  while (remote.buffer.word(0) != 42 && watch.within(kPatienceMs)) continue;
  remote.buffer.expect_word(0, 42);
  CHECK(memory_as_expected());
}

TEST_CASE_FIXTURE(Pair, "a short SEND is in its buffer if the region goes before the poll") {
  Buffer brief(remote.device.pd(), 16);
  remote.qp.receive(1, brief.whole());
  local.qp.post(Wr::send(1, local.buffer.sge(0, 16)));
  CHECK(local.send_cq.take(1) == ok(1));
  brief.mr.reset();
  brief.expect(0, local.buffer.bytes(0, 16));
  CHECK(brief.as_expected());

  brief.store(0, noise(16));
  CHECK(remote.recv_cq.take(1) == ok(1));
  CHECK(brief.as_expected());
}

TEST_CASE("a QP can be connected to itself") {
  Endpoint self;
  self.qp.connect(self.qp.number());
  self.receive_slots(2);
  self.qp.post({Wr::send(1, message(self.buffer, 1)),
                Wr::write(2, message(self.buffer, 3), self.buffer.remote(4000))});
  CHECK(self.send_cq.take(2) == ok(1, 2));
  CHECK(self.recv_cq.take(1) == ok(2));
  self.buffer.expect(slot_offset(self.buffer, 2), message_bytes(self.buffer, 1));
  self.buffer.expect(4000, message_bytes(self.buffer, 3));
  CHECK(self.buffer.as_expected());
}

TEST_CASE("UC drops a message that finds no receive or no right, and carries on") {
  Pair p({.qp = {.type = IBV_QPT_UC}});
  const Buffer read_only(p.remote.device.pd(), kMessageBytes, IBV_ACCESS_REMOTE_READ);
  p.local.qp.post({p.send(1), Wr::write(2, message(p.local.buffer, 2), read_only.remote())});
  CHECK(p.local.send_cq.take(2) == ok(1, 2));
  CHECK(p.remote.recv_cq.stays_empty());

  p.remote.receive_slots(3);
  p.local.qp.post(p.send(3));
  CHECK(p.remote.recv_cq.take(1) == ok(3));
  p.expect_sent(3);
  CHECK(p.memory_as_expected());
  CHECK(read_only.as_expected());
}

TEST_CASE("UC has no READ and no atomics") {
  Pair p({.qp = {.type = IBV_QPT_UC}});
  CHECK(p.local.qp.try_post(p.read(1)) == EINVAL);
  CHECK(p.local.qp.try_post(
            Wr::fetch_add(2, p.local.buffer.sge(0, 8), p.remote.buffer.remote(), 1)) == EINVAL);
  CHECK(p.local.send_cq.stays_empty());
}

}  // namespace
}  // namespace sv::conformance
