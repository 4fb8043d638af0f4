// Shared receive queues: many consumers, the limit, resizing, and a QP's end.
#include <deque>
#include <optional>

#include "conformance.h"
#include "fixture/flawed_memory.h"
#include "fixture/threads.h"

namespace sv::conformance {
namespace {

bool has_srq() { return Device().limits().max_srq > 0; }

Handle<ibv_srq> make_srq(ibv_pd* pd, uint32_t depth) {
  ibv_srq_init_attr request{.attr = {.max_wr = depth, .max_sge = 2}};
  return own(ibv_create_srq(pd, &request));
}

// Senders, each with a QP of its own at one target. Those QPs share an SRQ and a CQ.
struct Star {
  explicit Star(size_t count, ibv_qp_type type = IBV_QPT_RC, const Path& path = {},
                uint32_t depth = 8)
      : cq(device, 256), buffer(device.pd(), 256 * kSlotBytes), srq(make_srq(device.pd(), depth)) {
    for (size_t i = 0; i < count; ++i) {
      senders.emplace_back(Setup{.qp = {.type = type}, .bytes = buffer.size()});
      qps.emplace_back(device, cq.get(), cq.get(), QpOptions{.type = type, .srq = srq.get()});
      connect(senders[i].qp, qps[i], path);
    }
  }

  void receive_slots(uint64_t first_id, size_t count = 1) const {
    for (uint64_t id = first_id; id < first_id + count; ++id)
      receive(srq.get(), id, slot(buffer, id));
  }

  Outcomes send(size_t index, const Wr& wr) const {
    const Endpoint& sender = senders[index];
    sender.qp.post(sender.ah ? wr.to(sender.ah.get(), qps[index].number(), kQkey) : wr);
    return sender.send_cq.take(1);
  }
  Outcomes send(size_t index, uint64_t id) const {
    return send(index, Wr::send(id, message(senders[index].buffer, id)));
  }

  ibv_srq_attr query() const {
    ibv_srq_attr attributes{};
    must(ibv_query_srq(srq.get(), &attributes), "ibv_query_srq");
    return attributes;
  }
  int modify(ibv_srq_attr attributes, int mask) const {
    return ibv_modify_srq(srq.get(), &attributes, mask);
  }

  Device device;
  Cq cq;
  Buffer buffer;
  Handle<ibv_srq> srq;
  std::deque<Endpoint> senders;
  std::deque<Qp> qps;
};

TEST_CASE("the QPs of an SRQ take its receives in order, and completions name the QP") {
  NEEDS(has_srq(), "shared receive queues");
  for (const ibv_qp_type type : {IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD}) {
    CAPTURE(type);
    std::optional<Star> made;
    try {
      made.emplace(3, type);
    } catch (const std::system_error& refusal) {
      // The manual promises an SRQ only to RC and UD.
      REQUIRE((type == IBV_QPT_UC && refusal.code().value() == EINVAL));
      continue;
    }
    Star& star = *made;
    const size_t header = type == IBV_QPT_UD ? kGrhBytes : 0;
    star.receive_slots(0, 7);
    for (uint64_t id = 0; id < 30; ++id) {
      const size_t index = id * id % 5 % 3;
      star.receive_slots(id + 7);
      CHECK(star.send(index, id) == ok(id));
      const ibv_wc wc = star.cq.success();
      CHECK(wc.wr_id == id);
      CHECK(wc.qp_num == star.qps[index].number());
      CHECK(wc.byte_len == header + kMessageBytes);
      star.buffer.accept(id * kSlotBytes, header);
      star.buffer.expect(id * kSlotBytes + header, message_bytes(star.senders[index].buffer, id));
    }
    CHECK(star.buffer.as_expected());
  }
}

TEST_CASE("SRQ entries that are polled out of order keep their own wr_id") {
  NEEDS(has_srq(), "shared receive queues");
  Star star(1, IBV_QPT_RC, {}, 4);
  const Endpoint slow_sender;
  const Cq slow_cq(star.device);
  const Qp slow_qp(star.device, slow_cq.get(), slow_cq.get(), {.srq = star.srq.get()});
  connect(slow_sender.qp, slow_qp);
  star.receive_slots(0, 2);
  slow_sender.qp.post(Wr::send(1, slow_sender.buffer.sge(0, 8)));
  CHECK(slow_sender.send_cq.take(1) == ok(1));
  for (uint64_t id = 1; id < 20; ++id) {
    star.receive_slots(id + 1);
    CHECK(star.send(0, id) == ok(id));
    CHECK(star.cq.take(1) == ok(id));
    star.buffer.expect(id * kSlotBytes, message_bytes(star.senders[0].buffer, id));
  }
  CHECK(slow_cq.take(1) == ok(0));
  star.buffer.expect(0, slow_sender.buffer.bytes(0, 8));
  CHECK(star.buffer.as_expected());
}

TEST_CASE("an SRQ refuses too much, its QP refuses receives, and it is EBUSY while used") {
  NEEDS(has_srq(), "shared receive queues");
  const Star star(1);
  const ibv_srq_attr size = star.query();
  Sges too_many;
  too_many.list.assign(size.max_sge + 1, slot(star.buffer, 0));
  CHECK(try_receive(star.srq.get(), 1, too_many) == EINVAL);
  star.receive_slots(0, size.max_wr);
  CHECK(try_receive(star.srq.get(), 1, {}) == ENOMEM);
  CHECK(star.qps[0].try_receive(1, {}) == EINVAL);
  REQUIRE(ibv_destroy_srq(star.srq.get()) == EBUSY);
  CHECK(star.send(0, 0) == ok(0));
  CHECK(star.cq.take(1) == ok(0));
}

TEST_CASE_FIXTURE(Device, "an SRQ needs sizes in range") {
  NEEDS(limits().max_srq > 0, "shared receive queues");
  const auto make = [&](uint32_t depth, uint32_t sges) {
    ibv_srq_init_attr request{.attr = {.max_wr = depth, .max_sge = sges}};
    return refusal(ibv_create_srq(pd(), &request));
  };
  CHECK(make(limits().max_srq_wr, 1) == 0);
  CHECK(make(1, limits().max_srq_sge) == 0);
  CHECK(make(limits().max_srq_wr + 1, 1) == EINVAL);
  CHECK(make(1, limits().max_srq_sge + 1) == EINVAL);
  CHECK(make(0, 1) == EINVAL);
}

TEST_CASE("an empty SRQ gives RNR") {
  NEEDS(has_srq(), "shared receive queues");
  const Star star(1, IBV_QPT_RC, {.rnr_retry = 1, .rnr_timer = 1});
  CHECK(star.send(0, 1) == failed(1, IBV_WC_RNR_RETRY_EXC_ERR));
}

TEST_CASE("a QP's error leaves the SRQ alone, and QP_LAST_WQE_REACHED follows") {
  NEEDS(has_srq(), "shared receive queues");
  const Star star(2);
  star.receive_slots(1, 2);
  star.qps[0].move_to(IBV_QPS_ERR);
  CHECK(star.cq.stays_empty());
  CHECK(star.send(1, 1) == ok(1));
  CHECK(star.cq.take(1) == ok(1));
  CHECK(star.device.raises(IBV_EVENT_QP_LAST_WQE_REACHED, star.qps[0].get()));
  star.qps[0].move_to(IBV_QPS_ERR);
  CHECK(star.device.raises_nothing());
}

TEST_CASE("a bad SRQ entry fails only itself and the QP that took it") {
  NEEDS(has_srq(), "shared receive queues");
  for (const Flaw flaw : kFlaws) {
    INFO(name_of(flaw));
    const Star star(2);
    const FlawedMemory into(star.device, flaw, kMessageBytes, IBV_ACCESS_LOCAL_WRITE);
    receive(star.srq.get(), 1, into.sge());
    star.receive_slots(2, 2);
    CHECK(star.send(0, 1) == failed(1, IBV_WC_REM_OP_ERR));
    CHECK(star.cq.take(1) == failed(1, IBV_WC_LOC_PROT_ERR));
    CHECK(star.device.raises(IBV_EVENT_QP_LAST_WQE_REACHED, star.qps[0].get()));
    CHECK(star.send(1, 2) == ok(2));
    CHECK(star.cq.take(1) == ok(2));
    CHECK(into.untouched());
  }
}

TEST_CASE("an SRQ's receives are checked against its own PD, not its QP's") {
  NEEDS(has_srq(), "shared receive queues");
  const Star star(0);
  const Endpoint sender;
  const Handle<ibv_pd> other_pd = star.device.new_pd();
  const Buffer of_qp(other_pd.get(), kSlotBytes);
  const Qp qp(star.device, star.cq.get(), star.cq.get(),
              {.pd = other_pd.get(), .srq = star.srq.get()});
  connect(sender.qp, qp);
  star.receive_slots(1);
  receive(star.srq.get(), 2, of_qp.whole());
  sender.qp.post({Wr::send(1, message(sender.buffer, 1)), Wr::send(2, message(sender.buffer, 2))});
  CHECK(star.cq.take(2) == ok(1) + failed(2, IBV_WC_LOC_PROT_ERR));
  CHECK(of_qp.as_expected());
}

TEST_CASE("a datagram too long for an SRQ entry fails that receive") {
  NEEDS(has_srq(), "shared receive queues");
  const Star star(1, IBV_QPT_UD);
  star.receive_slots(1);
  CHECK(star.send(0, Wr::send(1, star.senders[0].buffer.sge(0, kSlotBytes))) == ok(1));
  CHECK(star.cq.take(1) == failed(1, IBV_WC_LOC_LEN_ERR));
}

TEST_CASE("the SRQ limit fires once, when the count falls below it, and resets to 0") {
  NEEDS(has_srq(), "shared receive queues");
  const Star star(1);
  star.receive_slots(0, 5);
  CHECK(star.modify({.srq_limit = star.query().max_wr + 1}, IBV_SRQ_LIMIT) == EINVAL);
  REQUIRE(star.modify({.srq_limit = 3}, IBV_SRQ_LIMIT) == 0);
  CHECK(star.send(0, 0) + star.send(0, 0) == ok(0) + ok(0));
  CHECK(star.device.raises_nothing());
  CHECK(star.query().srq_limit == 3);

  CHECK(star.send(0, 2) == ok(2));
  CHECK(star.device.raises(IBV_EVENT_SRQ_LIMIT_REACHED, star.srq.get()));
  CHECK(star.query().srq_limit == 0);
  CHECK(star.send(0, 3) == ok(3));
  CHECK(star.device.raises_nothing());
}

TEST_CASE("destroying an SRQ withdraws its unread event") {
  NEEDS(has_srq(), "shared receive queues");
  Star star(1);
  star.receive_slots(0);
  REQUIRE(star.modify({.srq_limit = 1}, IBV_SRQ_LIMIT) == 0);
  CHECK(star.send(0, 0) == ok(0));
  REQUIRE(readable(star.device.context()->async_fd, kPatienceMs));
  star.qps.clear();
  CHECK(ibv_destroy_srq(star.srq.release()) == 0);
  CHECK(star.device.raises_nothing());
}

TEST_CASE("a resized SRQ keeps its receives, taken or not") {
  NEEDS(Device().has(IBV_DEVICE_SRQ_RESIZE), "SRQ resizing");
  Star star(1);
  star.receive_slots(0, 8);
  for (uint64_t id = 0; id < 3; ++id) CHECK(star.send(0, id) == ok(id));
  CHECK(star.cq.take(2) == ok(0, 2));
  star.receive_slots(8, 2);

  const uint32_t too_deep = star.device.limits().max_srq_wr + 1;
  CHECK(star.modify({.max_wr = 1}, IBV_SRQ_MAX_WR) != 0);
  CHECK(star.modify({.max_wr = too_deep, .srq_limit = 1}, IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT) ==
        EINVAL);
  CHECK(star.query().srq_limit == 0);
  REQUIRE(star.modify({.max_wr = 40}, IBV_SRQ_MAX_WR) == 0);
  CHECK(star.query().max_wr >= 40);
  star.receive_slots(10, 32);
  for (uint64_t id = 3; id < 42; ++id) CHECK(star.send(0, id) == ok(id));
  CHECK(star.cq.take(40) == ok(2, 40));
  for (uint64_t id = 0; id < 42; ++id) {
    star.buffer.expect(id * kSlotBytes, message_bytes(star.senders[0].buffer, id));
  }
  CHECK(star.buffer.as_expected());
}

TEST_CASE("RESET and destroy give back the SRQ slots of the completions that they purge") {
  NEEDS(has_srq(), "shared receive queues");
  Star star(3);
  const uint32_t depth = star.query().max_wr;
  for (const size_t index : {0, 1}) {
    star.receive_slots(0, depth);
    for (uint64_t id = 0; id < depth; ++id) CHECK(star.send(index, id) == ok(id));
    index == 0 ? star.qps[index].move_to(IBV_QPS_RESET) : star.qps[index].destroy();
  }
  star.receive_slots(100, depth);
  CHECK(star.send(2, 1) == ok(1));
  CHECK(star.cq.take(1) == ok(100));
}

TEST_CASE("threads that send to and refill one SRQ use each receive once") {
  constexpr int kSenders = 4;
  constexpr uint64_t kEach = 50;
  NEEDS(has_srq(), "shared receive queues");
  const Star star(kSenders, IBV_QPT_RC, {.rnr_timer = 1}, kSenders * kEach);
  in_parallel(kSenders, [&](int thread) {
    for (uint64_t id = thread * kEach; id < (thread + 1) * kEach; ++id) {
      star.receive_slots(id);
      const Wr wr = Wr::send(id, message(star.senders[thread].buffer, id));
      must(star.send(thread, wr.with_immediate(id)) == ok(id) ? 0 : EIO, "sending");
    }
  });
  std::vector<int> uses(kSenders * kEach);
  for (const ibv_wc& wc : star.cq.collect(uses.size())) {
    REQUIRE(wc.status == IBV_WC_SUCCESS);
    ++uses.at(wc.wr_id);
    const Buffer& source = star.senders.at(wc.imm_data / kEach).buffer;
    CHECK(message_bytes(star.buffer, wc.wr_id) == message_bytes(source, wc.imm_data));
  }
  CHECK(uses == std::vector(uses.size(), 1));
}

}  // namespace
}  // namespace sv::conformance
