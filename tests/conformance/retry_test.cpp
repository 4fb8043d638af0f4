// Receiver-not-ready and silence: timers, counts and how they run out.
#include "conformance.h"

namespace sv::conformance {
namespace {

// Only lower bounds are checked closely, since a busy machine can make anything late.
double milliseconds_to_fail(const Pair& p, ibv_wc_status status) {
  const Stopwatch watch;
  p.local.qp.post(p.send(1));
  CHECK(p.local.send_cq.take(1) == failed(1, status));
  return watch.milliseconds();
}

TEST_CASE("with rnr_retry 0 the first RNR NAK is fatal, to the sender alone") {
  Pair p({.path = {.rnr_retry = 0}});
  p.local.qp.post({p.write(1), p.send(2), p.write(3)});
  CHECK(p.local.send_cq.take(3) == ok(1) + failed(2, IBV_WC_RNR_RETRY_EXC_ERR) + flushed(3));
  CHECK(p.local.qp.reaches(IBV_QPS_ERR));
  CHECK(p.remote.qp.state() == IBV_QPS_RTS);
  p.expect_written(1);
  CHECK(p.memory_as_expected());
}

TEST_CASE("a WRITE with immediate needs a receive too") {
  const Pair p({.path = {.rnr_retry = 1, .rnr_timer = 1}});
  p.local.qp.post(p.write(1).with_immediate(5));
  CHECK(p.local.send_cq.take(1) == failed(1, IBV_WC_RNR_RETRY_EXC_ERR));
}

TEST_CASE("each RNR retry waits for the responder's min_rnr_timer") {
  struct Case {
    uint8_t code;
    uint8_t retries;
    double milliseconds;
  };
  for (const Case& each : {Case{18, 6, 5.12}, Case{19, 3, 7.68}, Case{23, 1, 30.72}}) {
    CAPTURE(each.milliseconds);
    const Pair p({.connected = false});
    p.local.qp.connect(p.remote.qp.number(), {.rnr_retry = each.retries, .rnr_timer = 1});
    p.remote.qp.connect(p.local.qp.number(), {.rnr_retry = 0, .rnr_timer = each.code});
    CHECK(milliseconds_to_fail(p, IBV_WC_RNR_RETRY_EXC_ERR) >= each.retries * each.milliseconds);
  }
}

TEST_CASE("RNR timer code 0 is the longest wait, not the shortest") {
  const Pair p({.path = {.rnr_retry = 6, .rnr_timer = 0}});
  p.local.send_cq.arm();
  p.local.qp.post(p.send(1));
  CHECK_FALSE(readable(p.local.send_cq.channel()->fd, 60));
}

TEST_CASE("rnr_retry 7 never runs out, and RNR NAKs do not use up retry_cnt") {
  Pair p({.path = {.retry = 0, .rnr_retry = 7, .rnr_timer = 5}});
  p.local.qp.post({p.send(1), p.write(2), p.send(3)});
  CHECK(p.local.send_cq.stays_empty());
  CHECK(p.memory_as_expected());

  p.remote.receive_slots(1);
  CHECK(p.local.send_cq.take(2) == ok(1, 2));
  CHECK(p.local.send_cq.stays_empty());
  p.remote.receive_slots(3);
  CHECK(p.local.send_cq.take(1) == ok(3));
  CHECK(p.remote.recv_cq.take(2) == ok(1) + ok(3));
  p.expect_written(1, 3);
  CHECK(p.memory_as_expected());
}

TEST_CASE("progress refills the RNR count" * slow()) {
  // Each message is refused once or twice, which is more than three times in all.
  const Pair p({.path = {.rnr_retry = 3, .rnr_timer = 31}});
  for (uint64_t id = 1; id <= 5; ++id) {
    p.local.qp.post(p.send(id));
    CHECK(p.local.send_cq.stays_empty());
    p.remote.receive_slots(id);
    REQUIRE(p.local.send_cq.take(1) == ok(id));
  }
}

TEST_CASE_FIXTURE(Pair, "retries go on while the sender sleeps") {
  local.send_cq.arm();
  local.qp.post(send(1));
  CHECK(local.send_cq.stays_silent());
  remote.receive_slots(1);
  CHECK(local.send_cq.fires());
  CHECK(local.send_cq.take(1) == ok(1));
}

TEST_CASE("a peer in RESET, INIT or ERR, or gone, gives RETRY_EXC_ERR and sees nothing") {
  for (const ibv_qp_state state : {IBV_QPS_RESET, IBV_QPS_INIT, IBV_QPS_ERR, IBV_QPS_UNKNOWN}) {
    CAPTURE(state);
    Pair p({.path = kImpatient});
    if (state == IBV_QPS_UNKNOWN) {
      p.remote.qp.destroy();
    } else {
      p.remote.qp.move_to(state == IBV_QPS_ERR ? IBV_QPS_ERR : IBV_QPS_RESET);
    }
    if (state == IBV_QPS_INIT) p.remote.qp.connect(0, {}, IBV_QPS_INIT);

    p.local.qp.post({p.write(1).unsignaled(), p.read(2)});
    CHECK(p.local.send_cq.take(2) == failed(1, IBV_WC_RETRY_EXC_ERR) + flushed(2));
    CHECK(p.local.qp.reaches(IBV_QPS_ERR));
    CHECK(p.memory_as_expected());
  }
}

TEST_CASE("silence is reported after retry_cnt + 1 timeouts") {
  constexpr double kTimeoutMs = 4.096e-3 * (1 << 11);
  for (const uint8_t retries : {0, 3}) {
    CAPTURE(int{retries});
    const Pair p({.path = {.timeout = 11, .retry = retries}});
    p.remote.qp.move_to(IBV_QPS_ERR);
    CHECK(milliseconds_to_fail(p, IBV_WC_RETRY_EXC_ERR) >= (retries + 1) * kTimeoutMs);
  }
}

TEST_CASE("retry_cnt 7 is seven retries") {
  const Pair p({.path = {.timeout = 8, .retry = 7}});
  p.remote.qp.move_to(IBV_QPS_ERR);
  CHECK(milliseconds_to_fail(p, IBV_WC_RETRY_EXC_ERR) >= 8);
}

TEST_CASE("timeout 0 waits for ever") {
  const Pair p({.path = {.timeout = 0, .retry = 0}});
  p.remote.qp.move_to(IBV_QPS_ERR);
  p.local.qp.post(p.write(1));
  CHECK(p.local.send_cq.stays_empty());
  p.local.qp.move_to(IBV_QPS_ERR);
  CHECK(p.local.send_cq.take(1) == flushed(1));
}

TEST_CASE("work that was posted before the peer was ready arrives on a retry") {
  Pair p({.connected = false});
  p.local.qp.connect(p.remote.qp.number(), {.timeout = 17});
  p.remote.qp.connect(0, {}, IBV_QPS_INIT);
  p.remote.receive_slots(1);
  p.local.qp.post({p.send(1), p.write(2)});
  CHECK(p.remote.recv_cq.stays_empty());

  p.remote.qp.connect(p.local.qp.number());
  CHECK(p.local.send_cq.take(2) == ok(1, 2));
  CHECK(p.remote.recv_cq.take(1) == ok(1));
  p.expect_written(1, 2);
  CHECK(p.memory_as_expected());
}

TEST_CASE("a first PSN ahead of the one expected is never executed") {
  const Pair p({.connected = false});
  p.local.qp.connect(p.remote.qp.number(), {.psn = 500, .timeout = 8, .retry = 2});
  p.remote.qp.connect(p.local.qp.number(), {.psn = 400});
  p.local.qp.post(p.write(1));
  CHECK(p.local.send_cq.take(1) == failed(1, IBV_WC_RETRY_EXC_ERR));
  CHECK(p.memory_as_expected());
}

TEST_CASE("a PSN that the responder has passed is acknowledged but not executed again") {
  Pair p({.path = {.psn = 400}});
  p.remote.receive_slots(1, 2);
  p.local.qp.post(p.send(1));
  CHECK(p.local.send_cq.take(1) == ok(1));
  p.local.qp.move_to(IBV_QPS_RESET);
  p.local.qp.connect(p.remote.qp.number(), {.psn = 400});

  p.local.qp.post({p.send(9), p.send(2)});
  CHECK(p.local.send_cq.take(2) == ok(9) + ok(2));
  CHECK(p.remote.recv_cq.take(2) == ok(1, 2));
  p.expect_sent(1, 2);
  CHECK(p.memory_as_expected());
}

TEST_CASE("a QP that waits for a retry can be destroyed") {
  Pair p({.path = {.rnr_timer = 1}});
  p.local.qp.post(p.send(1));
  CHECK(p.local.send_cq.stays_empty());
  p.local.qp.destroy();
  CHECK(p.remote.recv_cq.stays_empty());
  p.remote.receive_slots(1);
  CHECK(p.remote.recv_cq.stays_empty());
  CHECK(p.memory_as_expected());
}

}  // namespace
}  // namespace sv::conformance
