// XRC: domains, the choice of an SRQ for each message, and sharing between processes.
#include <fcntl.h>

#include <cstdio>

#include "conformance.h"
#include "fixture/peer_process.h"
#include "fixture/threads.h"

namespace sv::conformance {
namespace {

bool has_xrc() { return Device().has(IBV_DEVICE_XRC); }

ibv_xrcd* open_domain(const Device& device, int descriptor = -1, int flags = O_CREAT) {
  ibv_xrcd_init_attr request{IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, descriptor, flags};
  return ibv_open_xrcd(device.context(), &request);
}

struct TemporaryFile {
  std::unique_ptr<FILE, int (*)(FILE*)> file{std::tmpfile(), std::fclose};
  int descriptor = fileno(file.get());
};

// An XRC SRQ with a PD, a CQ and memory of its own.
struct Mailbox {
  Mailbox(const Device& device, ibv_xrcd* domain)
      : pd(device.new_pd()), cq(device), buffer(pd.get(), 8192) {
    ibv_srq_init_attr_ex request{.attr = {.max_wr = 64, .max_sge = 1},
                                 .comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
                                              IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
                                 .srq_type = IBV_SRQT_XRC,
                                 .pd = pd.get(),
                                 .xrcd = domain,
                                 .cq = cq.get()};
    srq = own(ibv_create_srq_ex(device.context(), &request));
    must(ibv_get_srq_num(srq.get(), &number), "ibv_get_srq_num");
  }

  void receive_slot(uint64_t id) const { receive(srq.get(), id, slot(buffer, id)); }

  Handle<ibv_pd> pd;
  Cq cq;
  Buffer buffer;
  Handle<ibv_srq> srq;
  uint32_t number = 0;
};

struct Sender {
  Sender()
      : cq(device),
        buffer(device.pd(), 8192),
        qp(device, cq.get(), nullptr, {.type = IBV_QPT_XRC_SEND}) {}

  Outcomes run(const Wr& wr, uint32_t srq_number) const {
    qp.post(wr.to_srq(srq_number));
    return cq.take(1);
  }
  Outcomes send(uint64_t id, uint32_t srq_number) const {
    return run(Wr::send(id, message(buffer, id)), srq_number);
  }

  Device device;
  Cq cq;
  Buffer buffer;
  Qp qp;
};

Qp make_target(const Device& device, ibv_xrcd* domain) {
  return {device, nullptr, nullptr, {.type = IBV_QPT_XRC_RECV, .xrcd = domain}};
}

struct Link {
  explicit Link(const Path& path = {}, int descriptor = -1)
      : domain(own(open_domain(device, descriptor))),
        first(device, domain.get()),
        second(device, domain.get()),
        target(make_target(device, domain.get())) {
    sender.qp.connect(target.number(), path);
    target.connect(sender.qp.number(), path, IBV_QPS_RTR);
  }

  Device device;
  Handle<ibv_xrcd> domain;
  Mailbox first;
  Mailbox second;
  Qp target;
  Sender sender;
};

TEST_CASE("each XRC message goes to the SRQ that it names, and completes on that SRQ's CQ") {
  NEEDS(has_xrc(), "XRC");
  Link link;
  for (uint64_t id = 0; id < 9; ++id) {
    Mailbox& chosen = id % 3 == 0 ? link.first : link.second;
    chosen.receive_slot(id);
    CHECK(link.sender.send(id, chosen.number) == ok(id));
    const ibv_wc wc = chosen.cq.success();
    CHECK(wc.wr_id == id);
    CHECK(wc.opcode == IBV_WC_RECV);
    CHECK(wc.byte_len == kMessageBytes);
    CHECK(wc.qp_num == link.target.number());
    chosen.buffer.expect(id * kSlotBytes, message_bytes(link.sender.buffer, id));
  }
  CHECK(link.first.buffer.as_expected());
  CHECK(link.second.buffer.as_expected());
}

TEST_CASE("one-sided XRC work is checked against the PD of the SRQ that it names") {
  NEEDS(has_xrc(), "XRC");
  Link link;
  Buffer& near = link.sender.buffer;
  Buffer& far = link.second.buffer;
  const auto run = [&](const Wr& wr) { return link.sender.run(wr, link.second.number); };
  far.store_word(8000, 40);
  CHECK(run(Wr::write(1, near.sge(0, 3000), far.remote(0))) == ok(1));
  CHECK(run(Wr::read(2, near.sge(4000, 3000), far.remote(4000))) == ok(2));
  CHECK(run(Wr::fetch_add(3, near.sge(8000, 8), far.remote(8000), 2)) == ok(3));
  far.expect(0, near.bytes(0, 3000));
  near.expect(4000, far.bytes(4000, 3000));
  near.expect_word(8000, 40);
  far.expect_word(8000, 42);

  CHECK(run(Wr::write(4, near.sge(0, 8), link.first.buffer.remote())) ==
        failed(4, IBV_WC_REM_ACCESS_ERR));
  CHECK(link.device.raises(IBV_EVENT_QP_ACCESS_ERR, link.target.get()));
  CHECK(near.as_expected());
  CHECK(far.as_expected());
  CHECK(link.first.buffer.as_expected());
}

TEST_CASE("an XRC WRITE one byte outside its region is REM_ACCESS_ERR") {
  NEEDS(has_xrc(), "XRC");
  for (const int shift : {-1, 1}) {
    const Link link;
    const Wr wr = Wr::write(1, link.sender.buffer.whole(), link.first.buffer.remote(shift));
    CHECK(link.sender.run(wr, link.first.number) == failed(1, IBV_WC_REM_ACCESS_ERR));
    CHECK(link.target.reaches(IBV_QPS_ERR));
    CHECK(link.first.buffer.as_expected());
  }
}

TEST_CASE("an SRQ that is gone, or in another domain, is REM_INV_REQ_ERR") {
  NEEDS(has_xrc(), "XRC");
  for (const bool gone : {false, true}) {
    CAPTURE(gone);
    Link link;
    const auto other_domain = own(open_domain(link.device));
    Mailbox wrong(link.device, gone ? link.domain.get() : other_domain.get());
    wrong.receive_slot(1);
    if (gone) wrong.srq.reset();
    CHECK(link.sender.send(1, wrong.number) == failed(1, IBV_WC_REM_INV_REQ_ERR));
    CHECK(wrong.buffer.as_expected());
  }
}

TEST_CASE("an empty XRC SRQ gives RNR, and a bad entry fails only itself") {
  NEEDS(has_xrc(), "XRC");
  const Link empty({.rnr_retry = 1, .rnr_timer = 1});
  empty.second.receive_slot(1);
  CHECK(empty.sender.send(1, empty.first.number) == failed(1, IBV_WC_RNR_RETRY_EXC_ERR));

  const Link link;
  receive(link.first.srq.get(), 1, slot(link.second.buffer, 1));
  link.first.receive_slot(2);
  CHECK(link.sender.send(1, link.first.number) == failed(1, IBV_WC_REM_OP_ERR));
  CHECK(link.first.cq.take(1) == failed(1, IBV_WC_LOC_PROT_ERR));
  CHECK(link.first.cq.stays_empty());
  CHECK(link.second.buffer.as_expected());
}

TEST_CASE("XRC QPs lack CQs, yet go through ERR and RESET") {
  NEEDS(has_xrc(), "XRC");
  const Link link({.timeout = 10, .retry = 2});
  link.first.receive_slot(3);
  link.target.move_to(IBV_QPS_ERR);
  CHECK(link.sender.send(1, link.first.number) == failed(1, IBV_WC_RETRY_EXC_ERR));
  CHECK(link.sender.send(2, link.first.number) == flushed(2));

  link.target.move_to(IBV_QPS_RESET);
  link.sender.qp.move_to(IBV_QPS_RESET);
  connect(link.sender.qp, link.target);
  CHECK(link.sender.send(3, link.first.number) == ok(3));
  CHECK(link.first.cq.take(1) == ok(3));
  CHECK(link.sender.qp.try_receive(1, {}) != 0);
  CHECK(link.target.try_post(Wr::send(1, {})) != 0);
}

TEST_CASE("an XRC domain, and the CQ of an XRC SRQ, are EBUSY while used") {
  NEEDS(has_xrc(), "XRC");
  const Device device;
  ibv_xrcd* domain = own(open_domain(device)).release();
  {
    const Mailbox mailbox(device, domain);
    REQUIRE(ibv_close_xrcd(domain) == EBUSY);
    REQUIRE(ibv_destroy_cq(mailbox.cq.get()) == EBUSY);
  }
  {
    const Qp target = make_target(device, domain);
    REQUIRE(ibv_close_xrcd(domain) == EBUSY);
  }
  CHECK(ibv_close_xrcd(domain) == 0);
}

TEST_CASE("a file names one XRC domain for as long as someone has it open") {
  NEEDS(has_xrc(), "XRC");
  const Device device;
  const TemporaryFile name;
  CHECK(refusal(open_domain(device, name.descriptor, 0)) != 0);
  auto domain = own(open_domain(device, name.descriptor, O_CREAT | O_EXCL));
  CHECK(refusal(open_domain(device, name.descriptor, O_CREAT | O_EXCL)) != 0);
  CHECK(refusal(open_domain(device, name.descriptor, 0)) == 0);
  CHECK(refusal(open_domain(device, name.descriptor, 0)) == 0);
  domain.reset();
  CHECK(refusal(open_domain(device, name.descriptor, 0)) != 0);
  CHECK(refusal(open_domain(device, 1 << 20)) == EBADF);
}

TEST_CASE("another process in the domain gets messages, and keeps the target QP alive") {
  NEEDS(has_xrc(), "XRC");
  const TemporaryFile name;
  const Bytes payload = noise(kMessageBytes);
  PeerProcess peer([&](const Line& line) {
    const auto qpn = line.hear<uint32_t>();
    const Device device;
    const auto domain = own(open_domain(device, name.descriptor, 0));
    ibv_qp_open_attr request{
        .comp_mask = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE,
        .qp_num = qpn,
        .xrcd = domain.get(),
        .qp_type = IBV_QPT_XRC_RECV};
    const auto opened = own(ibv_open_qp(device.context(), &request));
    Mailbox mailbox(device, domain.get());
    mailbox.receive_slot(0);
    mailbox.receive_slot(1);
    line.tell(mailbox.number);
    mailbox.buffer.expect(0, payload);
    mailbox.buffer.expect(kSlotBytes, payload);
    line.await();
    return mailbox.cq.take(2) == ok(0, 2) && mailbox.buffer.as_expected() && opened->qp_num == qpn;
  });
  Link link({}, name.descriptor);
  link.sender.buffer.store(0, payload);
  peer.line().tell(link.target.number());
  const auto srq_number = peer.line().hear<uint32_t>();
  CHECK(link.sender.send(0, srq_number) == ok(0));
  link.target.destroy();
  CHECK(link.sender.send(0, srq_number) == ok(0));
  peer.line().signal();
  CHECK(peer.succeeds());
}

TEST_CASE("ibv_open_qp refuses a number that is not a target QP of the domain") {
  NEEDS(has_xrc(), "XRC");
  const Link link;
  const auto other_domain = own(open_domain(link.device));
  const auto open = [&](ibv_xrcd* domain, uint32_t qpn) {
    ibv_qp_open_attr request{IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE,
                             qpn, domain, nullptr, IBV_QPT_XRC_RECV};
    return refusal(ibv_open_qp(link.device.context(), &request));
  };
  CHECK(open(link.domain.get(), link.target.number()) == 0);
  CHECK(open(other_domain.get(), link.target.number()) == EINVAL);
  CHECK(open(link.domain.get(), link.sender.qp.number()) == EINVAL);
}

TEST_CASE("threads send through their own XRC QPs into one SRQ") {
  constexpr int kThreads = 4;
  constexpr uint64_t kEach = 16;
  NEEDS(has_xrc(), "XRC");
  const Link link;
  for (uint64_t id = 0; id < kThreads * kEach; ++id) link.first.receive_slot(id);
  std::vector<Sender> senders(kThreads);
  std::vector<Qp> targets;
  for (const Sender& sender : senders) {
    connect(sender.qp, targets.emplace_back(make_target(link.device, link.domain.get())));
  }
  in_parallel(kThreads, [&](int thread) {
    const Wr wr = Wr::send(0, message(senders[thread].buffer, 0)).with_immediate(thread);
    for (uint64_t n = 0; n < kEach; ++n) senders[thread].run(wr, link.first.number);
  });
  for (uint64_t n = 0; n < kThreads * kEach; ++n) {
    const ibv_wc wc = link.first.cq.success();
    CHECK(message_bytes(link.first.buffer, wc.wr_id) ==
          message_bytes(senders.at(wc.imm_data).buffer, 0));
  }
}

}  // namespace
}  // namespace sv::conformance
