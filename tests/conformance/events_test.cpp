// Arming, completion channels, CQ overrun, and what becomes of events on destroy.
#include <fcntl.h>

#include <atomic>
#include <thread>

#include "conformance.h"

namespace sv::conformance {
namespace {

constexpr bool kSolicitedOnly = true;

void make_nonblocking(int descriptor) {
  REQUIRE(fcntl(descriptor, F_SETFL, fcntl(descriptor, F_GETFL) | O_NONBLOCK) == 0);
}

// Leaves a QP_ACCESS_ERR unread on the remote side.
void cause_access_error(const Pair& p) {
  p.local.qp.post(Wr::write(1, message(p.local.buffer, 1), {}));
  REQUIRE(p.local.send_cq.take(1) == failed(1, IBV_WC_REM_ACCESS_ERR));
  REQUIRE(readable(p.remote.device.context()->async_fd, kPatienceMs));
}

template <typename Destroy, typename Acknowledge>
void check_destroy_waits(Destroy destroy, Acknowledge acknowledge) {
  std::atomic<bool> destroyed{false};
  std::thread destroyer([&] {
    destroy();
    destroyed = true;
  });
  pause_for(3 * kQuietMs);
  const bool too_early = destroyed;
  if (!too_early) acknowledge();
  destroyer.join();
  CHECK_FALSE(too_early);
}

TEST_CASE_FIXTURE(Pair, "a CQ fires once for each arming, and not without one") {
  for (uint64_t id = 0; id < 4; id += 2) {
    remote.receive_slots(id, 2);
    local.send_cq.arm();
    local.send_cq.arm();
    remote.recv_cq.arm();
    local.qp.post(send(id));
    CHECK(local.send_cq.fires());
    CHECK(remote.recv_cq.fires());

    local.qp.post(send(id + 1));
    CHECK(local.send_cq.take(2) == ok(id, 2));
    CHECK(remote.recv_cq.take(2) == ok(id, 2));
    CHECK(local.send_cq.stays_silent());
    CHECK(remote.recv_cq.stays_silent());
  }
}

TEST_CASE_FIXTURE(Pair, "U8: arming owes no event for a completion that is already there") {
  local.send_cq.arm();
  local.qp.post(write(1));
  REQUIRE(local.send_cq.fires());
  local.send_cq.arm();
  CHECK(local.send_cq.stays_silent());
  local.qp.post(write(2));
  CHECK(local.send_cq.fires());
  CHECK(local.send_cq.take(2) == ok(1, 2));
}

TEST_CASE("solicited-only arming waits for a solicited message") {
  for (const ibv_qp_type type : {IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD}) {
    CAPTURE(type);
    const Pair p({.qp = {.type = type}});
    p.remote.receive_slots(1, 2);
    p.remote.recv_cq.arm(kSolicitedOnly);
    p.local.send_cq.arm(kSolicitedOnly);
    p.local.qp.post(p.send(1));
    CHECK(p.remote.recv_cq.take(1) == ok(1));
    CHECK(p.remote.recv_cq.stays_silent());

    p.local.qp.post(p.send(2).with_flags(IBV_SEND_SOLICITED));
    CHECK(p.remote.recv_cq.fires());
    CHECK(p.local.send_cq.take(2) == ok(1, 2));
    CHECK(p.local.send_cq.stays_silent());
  }
}

TEST_CASE_FIXTURE(Pair, "a WRITE with immediate can be solicited") {
  remote.receive_slots(1);
  remote.recv_cq.arm(kSolicitedOnly);
  local.qp.post(write(1).with_immediate(1).with_flags(IBV_SEND_SOLICITED));
  CHECK(remote.recv_cq.fires());
}

TEST_CASE_FIXTURE(Pair, "of two armings the wider one holds") {
  for (const bool solicited_first : {true, false}) {
    remote.receive_slots(1);
    remote.recv_cq.arm(solicited_first);
    remote.recv_cq.arm(!solicited_first);
    local.qp.post(send(1));
    CHECK(remote.recv_cq.fires());
  }
}

TEST_CASE_FIXTURE(Pair, "a failed receive counts as solicited") {
  remote.qp.receive(1, remote.buffer.sge(0, 1));
  remote.recv_cq.arm(kSolicitedOnly);
  local.qp.post(send(1));
  CHECK(remote.recv_cq.fires());
}

TEST_CASE("a failed send counts as solicited") {
  const Pair p({.path = {.rnr_retry = 1}});
  p.local.send_cq.arm(kSolicitedOnly);
  p.local.qp.post(p.send(1).unsignaled());
  CHECK(p.local.send_cq.fires());
}

TEST_CASE_FIXTURE(Pair, "moving to ERR fires each CQ that has work to flush, with no poll") {
  local.receive_slots(5);
  local.qp.post(send(1).unsignaled());
  local.send_cq.arm();
  local.recv_cq.arm(kSolicitedOnly);
  local.qp.move_to(IBV_QPS_ERR);
  CHECK(local.send_cq.fires());
  CHECK(local.recv_cq.fires());
  CHECK(local.send_cq.take(1) == flushed(1));
  CHECK(local.recv_cq.take(1) == flushed(5));
}

TEST_CASE_FIXTURE(Pair, "an error that the peer causes fires the victim's CQ, with no poll") {
  remote.receive_slots(5);
  remote.recv_cq.arm(kSolicitedOnly);
  local.qp.post(Wr::write(1, message(local.buffer, 1), {}));
  CHECK(remote.recv_cq.fires());
  CHECK(remote.recv_cq.take(1) == flushed(5));
}

TEST_CASE_FIXTURE(Pair, "posting in ERR fires an armed CQ, with no poll") {
  local.qp.move_to(IBV_QPS_ERR);
  for (uint64_t id = 1; id <= 2; ++id) {
    local.send_cq.arm(id == 2);
    local.qp.post(send(id).unsignaled());
    REQUIRE(local.send_cq.fires());
    CHECK(local.send_cq.take(1) == flushed(id));

    local.recv_cq.arm(id == 2);
    local.receive_slots(id);
    REQUIRE(local.recv_cq.fires());
    CHECK(local.recv_cq.take(1) == flushed(id));
  }
}

// CQs on one channel, each on its own vector and with a QP that is connected to itself.
struct SharedChannel {
  static constexpr int kCount = 3;

  SharedChannel() : channel(own(ibv_create_comp_channel(device.context()))) {
    for (int i = 0; i < kCount; ++i) {
      const int vector = i % device.context()->num_comp_vectors;
      cqs.push_back(own(ibv_create_cq(device.context(), 8, &tags[i], channel.get(), vector)));
      const Qp& qp = qps.emplace_back(device, cqs[i].get(), cqs[i].get());
      qp.connect(qp.number());
    }
  }

  void fire(int index) const {
    REQUIRE(ibv_req_notify_cq(cqs[index].get(), 0) == 0);
    qps[index].post(Wr::write(0, {}, {}));
    ibv_wc wc{};
    const Stopwatch watch;
    while (ibv_poll_cq(cqs[index].get(), 1, &wc) == 0) REQUIRE(watch.within(kPatienceMs));
    // An event follows its completion. A modify waits for the device to be done with the QP.
    qps[index].move_to(IBV_QPS_RTS);
  }

  void check_next_event_is_for(int index) const {
    ibv_cq* cq = nullptr;
    void* tag = nullptr;
    REQUIRE(readable(channel->fd, kPatienceMs));
    REQUIRE(ibv_get_cq_event(channel.get(), &cq, &tag) == 0);
    ibv_ack_cq_events(cq, 1);
    CHECK(cq == cqs[index].get());
    CHECK(tag == static_cast<const void*>(&tags[index]));
  }

  Device device;
  int tags[kCount]{};
  Handle<ibv_comp_channel> channel;
  std::vector<Handle<ibv_cq>> cqs;
  std::vector<Qp> qps;
};

TEST_CASE_FIXTURE(SharedChannel, "F4: CQs on several vectors share a channel, and events queue") {
  for (const int index : {2, 0, 2, 1}) fire(index);
  for (const int index : {2, 0, 2, 1}) check_next_event_is_for(index);
  CHECK_FALSE(readable(channel->fd, kQuietMs));
}

TEST_CASE_FIXTURE(SharedChannel, "destroying a CQ withdraws its unread events and no others") {
  for (const int index : {1, 0, 1, 2, 1}) fire(index);
  qps[1].destroy();
  CHECK(ibv_destroy_cq(cqs[1].release()) == 0);
  check_next_event_is_for(0);
  check_next_event_is_for(2);
  CHECK_FALSE(readable(channel->fd, kQuietMs));
}

TEST_CASE_FIXTURE(Pair, "destroying a QP withdraws its unread asynchronous events") {
  cause_access_error(*this);
  remote.qp.destroy();
  CHECK(remote.device.raises_nothing());
}

TEST_CASE_FIXTURE(Pair, "destroying a CQ waits until the events read are acknowledged") {
  local.send_cq.arm();
  local.qp.post(write(1));
  ibv_cq* cq = nullptr;
  void* tag = nullptr;
  REQUIRE(ibv_get_cq_event(local.send_cq.channel(), &cq, &tag) == 0);
  local.qp.destroy();
  check_destroy_waits([&] { local.send_cq.destroy(); }, [&] { ibv_ack_cq_events(cq, 1); });
}

TEST_CASE_FIXTURE(Pair, "destroying a QP waits until the events read are acknowledged") {
  cause_access_error(*this);
  ibv_async_event event{};
  REQUIRE(ibv_get_async_event(remote.device.context(), &event) == 0);
  check_destroy_waits([&] { remote.qp.destroy(); }, [&] { ibv_ack_async_event(&event); });
}

TEST_CASE("with nothing to read, non-blocking descriptors give EAGAIN") {
  const Endpoint endpoint;
  make_nonblocking(endpoint.send_cq.channel()->fd);
  ibv_cq* cq = nullptr;
  void* tag = nullptr;
  CHECK(ibv_get_cq_event(endpoint.send_cq.channel(), &cq, &tag) == -1);
  CHECK(errno == EAGAIN);

  make_nonblocking(endpoint.device.context()->async_fd);
  ibv_async_event event{};
  CHECK(ibv_get_async_event(endpoint.device.context(), &event) == -1);
  CHECK(errno == EAGAIN);
}

TEST_CASE("a CQ holds as many completions as its cqe field says") {
  const Pair p({.cq_entries = 5});
  const int capacity = p.remote.recv_cq.get()->cqe;
  REQUIRE(capacity >= 5);
  for (int round = 0; round < 2; ++round) {
    p.remote.receive_slots(0, capacity);
    for (int id = 0; id < capacity; ++id) p.local.qp.post(p.send(id));
    CHECK(p.remote.device.raises_nothing());
    CHECK(p.local.send_cq.take(capacity) == ok(0, capacity));
    CHECK(p.remote.recv_cq.take(capacity) == ok(0, capacity));
  }
  CHECK(p.local.device.raises_nothing());
}

TEST_CASE("one send completion too many raises CQ_ERR, though one ACK covers them all") {
  const Pair p({.cq_entries = 5});
  p.local.qp.post(std::vector(p.local.send_cq.get()->cqe + 1, p.write(1)));
  CHECK(p.local.device.raises(IBV_EVENT_CQ_ERR, p.local.send_cq.get()));
  CHECK(p.local.qp.reaches(IBV_QPS_ERR));
}

TEST_CASE("U9: one receive completion too many raises CQ_ERR and fails the responder") {
  const Pair p({.path = {.timeout = 10, .retry = 2}, .cq_entries = 5});
  const int capacity = p.remote.recv_cq.get()->cqe;
  p.remote.receive_slots(0, capacity + 1);
  p.local.qp.post(std::vector(capacity + 1, p.send(1).unsignaled()));
  CHECK(p.remote.device.raises(IBV_EVENT_CQ_ERR, p.remote.recv_cq.get()));
  CHECK(p.remote.qp.reaches(IBV_QPS_ERR));
}

TEST_CASE("destroying an overrun CQ withdraws its unread CQ_ERR") {
  Pair p({.cq_entries = 2});
  p.local.qp.post(std::vector(p.local.send_cq.get()->cqe + 1, p.write(1)));
  REQUIRE(readable(p.local.device.context()->async_fd, kPatienceMs));
  p.local.qp.destroy();
  p.local.send_cq.destroy();
  CHECK(p.local.device.raises_nothing());
}

}  // namespace
}  // namespace sv::conformance
