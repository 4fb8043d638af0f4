// UD: the GRH, Q_Keys, silent drops, the SQE state and multicast.
#include <cstring>

#include "conformance.h"
#include "fixture/flawed_memory.h"

namespace sv::conformance {
namespace {

struct UdPair : Pair {
  UdPair() : Pair({.qp = {.type = IBV_QPT_UD}, .bytes = 16384}) {}

  // Shows that nothing took receive `id`, and that both QPs still work.
  void check_next_message_takes(uint64_t id) {
    local.qp.post(send(id));
    CHECK(local.send_cq.take(1) == ok(id));
    CHECK(remote.recv_cq.take(1) == ok(id));
    expect_sent(id);
    CHECK(memory_as_expected());
  }
};

bool is_ipv4(const ibv_gid& gid) {
  constexpr uint8_t kPrefix[12] = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
  return std::memcmp(gid.raw, kPrefix, sizeof kPrefix) == 0;
}

TEST_CASE_FIXTURE(UdPair, "a datagram lands after 40 bytes for the GRH, which byte_len counts") {
  for (const uint32_t size : {0U, 1U, 23U, 24U, 25U, 64U, 300U, local.device.mtu_bytes()}) {
    CAPTURE(size);
    local.buffer.store(1, noise(size));
    remote.qp.receive(2, remote.buffer.sge(3, kGrhBytes + size));
    local.qp.post(addressed(Wr::send(1, local.buffer.sge(1, size))));

    CHECK(local.send_cq.success().opcode == IBV_WC_SEND);
    const ibv_wc wc = remote.recv_cq.success();
    CHECK(wc.opcode == IBV_WC_RECV);
    CHECK(wc.byte_len == kGrhBytes + size);
    CHECK(wc.src_qp == local.qp.number());
    CHECK(wc.qp_num == remote.qp.number());
    CHECK(((wc.wc_flags & IBV_WC_GRH) != 0) == remote.device.is_roce());
    if (!remote.device.is_roce()) CHECK(wc.slid == local.device.port().lid);
    remote.buffer.accept(3, kGrhBytes);
    remote.buffer.expect(3 + kGrhBytes, local.buffer.bytes(1, size));
    CHECK(memory_as_expected());
  }
}

TEST_CASE_FIXTURE(UdPair, "the GRH may have entries of its own; immediate and inline data work") {
  Buffer& into = remote.buffer;
  remote.qp.receive(1, {into.sge(900, 30), into.sge(500, 15), into.sge(0, 100)});
  local.qp.post(addressed(Wr::send(1, local.buffer.sge(0, 20)))
                    .with_immediate(77)
                    .with_flags(IBV_SEND_INLINE));
  const ibv_wc wc = remote.recv_cq.success();
  CHECK((wc.wc_flags & IBV_WC_WITH_IMM) != 0);
  CHECK(wc.imm_data == 77);
  into.accept(900, 30);
  into.accept(500, 10);
  into.expect(510, local.buffer.bytes(0, 5));
  into.expect(0, local.buffer.bytes(5, 15));
  CHECK(memory_as_expected());
}

TEST_CASE_FIXTURE(UdPair, "a global route writes a GRH from which the receiver can answer") {
  ibv_ah_attr route = local.device.global_route();
  local.ah = own(ibv_create_ah(local.device.pd(), &route));
  remote.receive_slots(0);
  local.qp.post(send(0));
  ibv_wc wc = remote.recv_cq.success();
  REQUIRE((wc.wc_flags & IBV_WC_GRH) != 0);

  const ibv_gid& gid = route.grh.dgid;
  const uint8_t* header = remote.buffer.data();
  if (remote.device.is_roce() && is_ipv4(gid)) {
    CHECK(header[20] == 0x45);
    CHECK(std::memcmp(header + 32, gid.raw + 12, 4) == 0);
    CHECK(std::memcmp(header + 36, gid.raw + 12, 4) == 0);
  } else {
    CHECK((header[0] >> 4) == 6);
    CHECK(std::memcmp(header + 8, gid.raw, sizeof gid) == 0);
    CHECK(std::memcmp(header + 24, gid.raw, sizeof gid) == 0);
  }

  auto* grh = reinterpret_cast<ibv_grh*>(remote.buffer.data());
  const auto back = own(ibv_create_ah_from_wc(remote.device.pd(), &wc, grh, Device::kPort));
  local.receive_slots(5);
  remote.qp.post(Wr::send(5, message(remote.buffer, 5)).to(back.get(), wc.src_qp, kQkey));
  CHECK(remote.send_cq.take(1) == ok(5));
  CHECK(local.recv_cq.take(1) == ok(5));
}

TEST_CASE_FIXTURE(UdPair, "a wrong Q_Key is dropped and counted, and the receive is kept") {
  const uint32_t violations = remote.device.port().qkey_viol_cntr;
  remote.receive_slots(2);
  local.qp.post(send(1).to(local.ah.get(), remote.qp.number(), kQkey + 1));
  CHECK(local.send_cq.take(1) == ok(1));
  check_next_message_takes(2);
  CHECK(remote.device.port().qkey_viol_cntr == violations + 1);
}

TEST_CASE_FIXTURE(UdPair, "a Q_Key with its top bit set stands for the sender's own") {
  remote.receive_slots(1, 2);
  local.qp.post(send(1).to(local.ah.get(), remote.qp.number(), 0x80000007));
  CHECK(local.send_cq.take(1) == ok(1));
  CHECK(remote.recv_cq.take(1) == ok(1));
  expect_sent(1);

  REQUIRE(local.qp.modify({.qkey = 5}, IBV_QP_QKEY) == 0);
  local.qp.post(send(9).to(local.ah.get(), remote.qp.number(), 0x80000000 | kQkey));
  CHECK(local.send_cq.take(1) == ok(9));
  check_next_message_takes(2);
}

TEST_CASE_FIXTURE(UdPair, "a datagram that finds no receive is lost, not kept") {
  local.qp.post(send(1));
  CHECK(local.send_cq.take(1) == ok(1));
  CHECK(remote.recv_cq.stays_empty());
  remote.receive_slots(2);
  check_next_message_takes(2);
}

TEST_CASE_FIXTURE(UdPair, "a datagram too long for its receive is dropped; the QP is unharmed") {
  remote.receive_slots(2);
  local.qp.post(addressed(Wr::send(1, local.buffer.sge(0, kSlotBytes - kGrhBytes + 1))));
  CHECK(local.send_cq.take(1) == ok(1));
  CHECK(remote.recv_cq.stays_empty());
  CHECK(remote.qp.state() == IBV_QPS_RTS);
  remote.buffer.accept(slot_offset(remote.buffer, 2), kSlotBytes);
  check_next_message_takes(2);
}

TEST_CASE_FIXTURE(UdPair, "a datagram for a QP that is gone, not ready or not UD is lost") {
  Endpoint gone({.qp = {.type = IBV_QPT_UD}});
  const uint32_t unused_number = gone.qp.number();
  const Endpoint unready({.qp = {.type = IBV_QPT_UD}});
  unready.qp.connect(0, {}, IBV_QPS_INIT);
  unready.receive_slots(1);
  const Endpoint reliable;
  reliable.qp.connect(local.qp.number());
  reliable.receive_slots(1);
  gone.qp.destroy();

  for (const uint32_t qpn : {unused_number, unready.qp.number(), reliable.qp.number()}) {
    local.qp.post(send(1).to(local.ah.get(), qpn, kQkey));
    CHECK(local.send_cq.take(1) == ok(1));
  }
  CHECK(unready.recv_cq.stays_empty());
  CHECK(reliable.recv_cq.stays_empty());
}

TEST_CASE_FIXTURE(UdPair, "a datagram above the MTU is LOC_LEN_ERR") {
  remote.qp.receive(1, remote.buffer.whole());
  local.qp.post(addressed(Wr::send(1, local.buffer.sge(0, local.device.mtu_bytes() + 1))));
  CHECK(local.send_cq.take(1) == failed(1, IBV_WC_LOC_LEN_ERR));
  CHECK(remote.recv_cq.stays_empty());
}

TEST_CASE_FIXTURE(UdPair, "UD has only SEND") {
  for (const ibv_wr_opcode opcode :
       {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ, IBV_WR_ATOMIC_FETCH_AND_ADD}) {
    CHECK(local.qp.try_post(addressed(Wr(1, opcode, local.buffer.sge(0, 8)))) == EINVAL);
  }
  CHECK(local.send_cq.stays_empty());
}

TEST_CASE_FIXTURE(UdPair, "a UD send error leads to SQE: sends flush, receives work, RTS cures") {
  const FlawedMemory source(local.device, Flaw::stale_key, 64, 0);
  local.receive_slots(20);
  remote.receive_slots(1);
  remote.receive_slots(6);
  local.qp.post({send(1).unsignaled(), addressed(Wr::send(2, source.sge())), send(3).unsignaled()});
  CHECK(local.send_cq.take(2) == failed(2, IBV_WC_LOC_PROT_ERR) + flushed(3));
  CHECK(remote.recv_cq.take(1) == ok(1));
  expect_sent(1);
  REQUIRE(local.qp.state() == IBV_QPS_SQE);
  local.qp.post(send(4));
  CHECK(local.send_cq.take(1) == flushed(4));

  remote.qp.post(Wr::send(5, {}).to(remote.ah.get(), local.qp.number(), kQkey));
  CHECK(local.recv_cq.take(1) == ok(20));
  local.buffer.accept(slot_offset(local.buffer, 20), kGrhBytes);
  local.qp.move_to(IBV_QPS_RTS);
  check_next_message_takes(6);
}

TEST_CASE_FIXTURE(UdPair, "flushes that SQE left unpolled come before the work of the cured QP") {
  const FlawedMemory source(local.device, Flaw::stale_key, 64, 0);
  remote.receive_slots(4);
  local.qp.post({addressed(Wr::send(1, source.sge())), send(2), send(3)});
  CHECK(local.send_cq.take(1) == failed(1, IBV_WC_LOC_PROT_ERR));
  local.qp.move_to(IBV_QPS_RTS);
  local.qp.post(send(4));
  CHECK(local.send_cq.take(3) == flushed(2, 2) + ok(4));
  CHECK(remote.recv_cq.take(1) == ok(4));
}

TEST_CASE_FIXTURE(UdPair, "a datagram into bad memory fails the receive, but not the sender") {
  const FlawedMemory into(remote.device, Flaw::other_pd, kSlotBytes, 0);
  remote.qp.receive(7, into.sge());
  local.qp.post(send(1));
  CHECK(local.send_cq.take(1) == ok(1));
  CHECK(remote.recv_cq.take(1) == failed(7, IBV_WC_LOC_PROT_ERR));
  CHECK(into.untouched());
}

// A group that every link layer can name: 239.1.2.3, or its InfiniBand form.
struct Group : UdPair {
  static constexpr uint32_t kMulticastQpn = 0xffffff;

  Group() {
    const ibv_ah_attr own_route = local.device.global_route();
    gid = {.raw = {0xff, 0x12, 0x40, 0x1b, 0xff, 0xff, 0, 0, 0, 0, 0, 0, 239, 1, 2, 3}};
    if (is_ipv4(own_route.grh.dgid))
      gid = {.raw = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 239, 1, 2, 3}};
    lid = local.device.is_roce() ? 0 : 0xc001;
  }

  bool supported() const { return local.device.limits().max_mcast_grp > 0; }
  int attach(const Qp& qp) const { return ibv_attach_mcast(qp.get(), &gid, lid); }
  int detach(const Qp& qp) const { return ibv_detach_mcast(qp.get(), &gid, lid); }

  void broadcast(uint64_t id) const {
    ibv_ah_attr route = local.device.global_route();
    route.grh.dgid = gid;
    route.dlid = lid;
    const auto ah = own(ibv_create_ah(local.device.pd(), &route));
    local.qp.post(send(id).to(ah.get(), kMulticastQpn, kQkey));
    CHECK(local.send_cq.take(1) == ok(id));
  }

  ibv_gid gid{};
  uint16_t lid = 0;
};

TEST_CASE_FIXTURE(Group, "each member of a group gets one copy, until it leaves") {
  NEEDS(supported(), "multicast");
  Endpoint third({.qp = {.type = IBV_QPT_UD}});
  third.qp.connect(0);
  third.receive_slots(1, 2);
  remote.receive_slots(1, 2);
  local.receive_slots(20);
  REQUIRE(attach(remote.qp) == 0);
  REQUIRE(attach(remote.qp) == 0);
  REQUIRE(attach(third.qp) == 0);

  broadcast(1);
  for (Endpoint* member : {&remote, &third}) {
    const ibv_wc wc = member->recv_cq.success();
    CHECK((wc.wc_flags & IBV_WC_GRH) != 0);
    CHECK(wc.src_qp == local.qp.number());
    member->buffer.accept(kSlotBytes, kGrhBytes);
    member->buffer.expect(kSlotBytes + kGrhBytes, message_bytes(local.buffer, 1));
    CHECK(member->buffer.as_expected());
  }
  CHECK(detach(remote.qp) == 0);
  broadcast(2);
  CHECK(third.recv_cq.take(1) == ok(2));
  CHECK(remote.recv_cq.stays_empty());
  CHECK(local.recv_cq.stays_empty());
  CHECK(detach(third.qp) == 0);
}

TEST_CASE_FIXTURE(Group, "a member hears its own datagram, and cannot be destroyed") {
  NEEDS(supported(), "multicast");
  local.receive_slots(20);
  REQUIRE(attach(local.qp) == 0);
  REQUIRE(ibv_destroy_qp(local.qp.get()) == EBUSY);
  broadcast(1);
  CHECK(local.recv_cq.take(1) == ok(20));
  CHECK(detach(local.qp) == 0);
}

TEST_CASE_FIXTURE(Group, "only UD QPs join, only multicast GIDs are groups, only members leave") {
  NEEDS(supported(), "multicast");
  const Endpoint reliable;
  CHECK(attach(reliable.qp) == EINVAL);
  CHECK(detach(local.qp) == EINVAL);
  gid = local.device.global_route().grh.dgid;
  CHECK(attach(local.qp) == EINVAL);
}

}  // namespace
}  // namespace sv::conformance
