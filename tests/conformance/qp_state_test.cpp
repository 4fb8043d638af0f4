// The QP state machine: transitions, their attribute masks, and what each state allows.
#include <cstring>

#include "conformance.h"

namespace sv::conformance {
namespace {

constexpr ibv_qp_type kTypes[] = {IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD};
constexpr ibv_qp_state kStepsUp[] = {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS};
constexpr ibv_qp_state kStates[] = {IBV_QPS_RESET, IBV_QPS_INIT, IBV_QPS_RTR,
                                    IBV_QPS_RTS,   IBV_QPS_SQD,  IBV_QPS_ERR};
// Alternate paths and resizing are optional in a device, so they are left out.
constexpr int kAttributes[] = {IBV_QP_ACCESS_FLAGS,
                               IBV_QP_PKEY_INDEX,
                               IBV_QP_PORT,
                               IBV_QP_QKEY,
                               IBV_QP_AV,
                               IBV_QP_PATH_MTU,
                               IBV_QP_TIMEOUT,
                               IBV_QP_RETRY_CNT,
                               IBV_QP_RNR_RETRY,
                               IBV_QP_RQ_PSN,
                               IBV_QP_MIN_RNR_TIMER,
                               IBV_QP_MAX_QP_RD_ATOMIC,
                               IBV_QP_SQ_PSN,
                               IBV_QP_DEST_QPN,
                               IBV_QP_MAX_DEST_RD_ATOMIC};

void bring_to(const Qp& qp, ibv_qp_state state) {
  qp.move_to(IBV_QPS_RESET);
  qp.connect(qp.number(), {}, state);
  if (state > IBV_QPS_RTS) qp.move_to(state);
  const Stopwatch watch;
  while (state == IBV_QPS_SQD && qp.query().sq_draining != 0) REQUIRE(watch.within(kPatienceMs));
}

bool is_step_up(ibv_qp_state from, ibv_qp_state to) { return to == from + 1 && to <= IBV_QPS_RTS; }

bool is_legal(ibv_qp_state from, ibv_qp_state to) {
  const bool sending = from == IBV_QPS_RTS || from == IBV_QPS_SQD;
  return to == IBV_QPS_RESET || (to == IBV_QPS_ERR && from != IBV_QPS_RESET) ||
         is_step_up(from, to) || (from == IBV_QPS_INIT && to == IBV_QPS_INIT) ||
         (sending && (to == IBV_QPS_RTS || to == IBV_QPS_SQD));
}

int optional_mask(ibv_qp_type type, ibv_qp_state from, ibv_qp_state to) {
  const int guard = type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS;
  if (to == IBV_QPS_RTS) return guard | (type == IBV_QPT_RC ? IBV_QP_MIN_RNR_TIMER : 0);
  if (to == IBV_QPS_RTR) return guard | IBV_QP_PKEY_INDEX;
  if (from == IBV_QPS_INIT && to == IBV_QPS_INIT) return guard | IBV_QP_PKEY_INDEX | IBV_QP_PORT;
  if (from != IBV_QPS_SQD || to != IBV_QPS_SQD) return 0;

  int mask = guard | IBV_QP_PKEY_INDEX | (type == IBV_QPT_UD ? 0 : IBV_QP_AV);
  if (type == IBV_QPT_RC) {
    mask |= IBV_QP_PORT | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
            IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
  }
  return mask;
}

int least_mask(ibv_qp_type type, ibv_qp_state from, ibv_qp_state to) {
  return is_step_up(from, to) ? required_mask(type, to) : IBV_QP_STATE;
}

TEST_CASE("only the legal transitions are taken") {
  for (const ibv_qp_type type : kTypes) {
    const Endpoint endpoint({.qp = {.type = type}});
    const Qp& qp = endpoint.qp;
    CHECK(qp.state() == IBV_QPS_RESET);
    for (const ibv_qp_state from : kStates) {
      for (int target = IBV_QPS_RESET; target <= IBV_QPS_ERR; ++target) {
        const auto to = static_cast<ibv_qp_state>(target);
        INFO("type ", type, " from ", from, " to ", to);
        bring_to(qp, from);
        const ibv_qp_attr attributes = qp.attributes(to, qp.number());
        const bool legal = is_legal(from, to);
        CHECK(qp.modify(attributes, least_mask(type, from, to)) == (legal ? 0 : EINVAL));
        if (!legal) CHECK(qp.modify(attributes, required_mask(type, to)) == EINVAL);
        CHECK(qp.state() == (legal ? to : from));
      }
    }
  }
}

TEST_CASE("a step up without one of its required attributes is refused") {
  for (const ibv_qp_type type : kTypes) {
    const Endpoint endpoint({.qp = {.type = type}});
    const Qp& qp = endpoint.qp;
    for (const ibv_qp_state to : kStepsUp) {
      const int mask = required_mask(type, to);
      for (const int attribute : kAttributes) {
        if ((mask & attribute) == 0) continue;
        INFO("type ", type, " to ", to, " without ", attribute);
        CHECK(qp.modify(qp.attributes(to, qp.number()), mask & ~attribute) == EINVAL);
        REQUIRE(qp.state() == to - 1);
      }
      qp.connect(qp.number(), {}, to);
    }
  }
}

TEST_CASE("a transition takes its optional attributes and no others") {
  for (const ibv_qp_type type : kTypes) {
    const Endpoint endpoint({.qp = {.type = type}});
    const Qp& qp = endpoint.qp;
    for (const ibv_qp_state from : kStates) {
      for (const ibv_qp_state to : kStates) {
        if (!is_legal(from, to)) continue;
        const int least = least_mask(type, from, to);
        const int optional = optional_mask(type, from, to);
        const ibv_qp_attr attributes = qp.attributes(to, qp.number());
        INFO("type ", type, " from ", from, " to ", to);
        bring_to(qp, from);
        for (const int attribute : kAttributes) {
          if (((least | optional) & attribute) != 0) continue;
          CAPTURE(attribute);
          CHECK(qp.modify(attributes, least | attribute) == EINVAL);
        }
        CHECK(qp.state() == from);
        CHECK(qp.modify(attributes, least | optional) == 0);
      }
    }
  }
}

TEST_CASE("a value out of range is refused, and nothing of that call is kept") {
  const Endpoint endpoint;
  const Qp& qp = endpoint.qp;
  const ibv_device_attr& limits = endpoint.device.limits();
  const ibv_port_attr port = endpoint.device.port();
  const auto refused = [&](ibv_qp_state to, auto spoil) {
    bring_to(qp, static_cast<ibv_qp_state>(to - 1));
    const ibv_qp_attr before = qp.query();
    ibv_qp_attr attributes = qp.attributes(
        to, 77, {.psn = 99, .access = IBV_ACCESS_REMOTE_READ, .timeout = 3, .rnr_timer = 3});
    spoil(attributes);
    const int error = qp.modify(attributes, required_mask(IBV_QPT_RC, to));
    const ibv_qp_attr after = qp.query();
    return error == EINVAL && after.qp_state == before.qp_state && after.sq_psn == before.sq_psn &&
           after.rq_psn == before.rq_psn && after.dest_qp_num == before.dest_qp_num &&
           after.qp_access_flags == before.qp_access_flags && after.timeout == before.timeout &&
           after.min_rnr_timer == before.min_rnr_timer;
  };
  using Attr = ibv_qp_attr;
  CHECK(refused(IBV_QPS_INIT, [](Attr& a) { a.port_num = 0; }));
  CHECK(refused(IBV_QPS_INIT, [&](Attr& a) { a.port_num = limits.phys_port_cnt + 1; }));
  CHECK(refused(IBV_QPS_INIT, [&](Attr& a) { a.pkey_index = port.pkey_tbl_len; }));
  CHECK(refused(IBV_QPS_RTR, [](Attr& a) { a.path_mtu = static_cast<ibv_mtu>(0); }));
  CHECK(refused(IBV_QPS_RTR, [](Attr& a) { a.path_mtu = static_cast<ibv_mtu>(6); }));
  CHECK(refused(IBV_QPS_RTR, [](Attr& a) { a.ah_attr.port_num = 0; }));
  CHECK(refused(IBV_QPS_RTR, [&](Attr& a) { a.max_dest_rd_atomic = limits.max_qp_rd_atom + 1; }));
  CHECK(refused(IBV_QPS_RTS, [&](Attr& a) { a.max_rd_atomic = limits.max_qp_init_rd_atom + 1; }));
  CHECK(refused(IBV_QPS_RTS, [](Attr& a) { a.timeout = 32; }));
  if (endpoint.device.is_roce()) {
    CHECK(refused(IBV_QPS_RTR, [](Attr& a) { a.ah_attr.is_global = 0; }));
  }
}

TEST_CASE("ibv_query_qp gives back what was set") {
  const Endpoint endpoint({.qp = {.send_wr = 5, .recv_wr = 9, .sges = 2, .signal_all = true}});
  const Qp& qp = endpoint.qp;
  qp.connect(qp.number(), {0xabcdef, IBV_MTU_512, IBV_ACCESS_REMOTE_READ, 17, 5, 3, 9, 2, 1});

  const ibv_qp_attr got = qp.query();
  CHECK(got.sq_psn == 0xabcdef);
  CHECK(got.rq_psn == 0xabcdef);
  CHECK(got.path_mtu == IBV_MTU_512);
  CHECK(got.qp_access_flags == IBV_ACCESS_REMOTE_READ);
  CHECK(got.timeout == 17);
  CHECK(got.retry_cnt == 5);
  CHECK(got.rnr_retry == 3);
  CHECK(got.min_rnr_timer == 9);
  CHECK(got.max_rd_atomic == 2);
  CHECK(got.max_dest_rd_atomic == 1);
  CHECK(got.dest_qp_num == qp.number());
  CHECK(got.port_num == Device::kPort);
  const ibv_ah_attr route = endpoint.device.route();
  CHECK(got.ah_attr.dlid == route.dlid);
  CHECK(got.ah_attr.is_global == route.is_global);
  CHECK(std::memcmp(got.ah_attr.grh.dgid.raw, route.grh.dgid.raw, sizeof(ibv_gid)) == 0);

  ibv_qp_attr attributes{};
  ibv_qp_init_attr init{};
  REQUIRE(ibv_query_qp(qp.get(), &attributes, IBV_QP_CAP, &init) == 0);
  CHECK(init.send_cq == endpoint.send_cq.get());
  CHECK(init.recv_cq == endpoint.recv_cq.get());
  CHECK(init.qp_type == IBV_QPT_RC);
  CHECK(init.sq_sig_all != 0);
  CHECK(init.cap.max_send_wr == qp.capacity().max_send_wr);
  CHECK(attributes.cap.max_recv_wr == qp.capacity().max_recv_wr);
  CHECK(qp.capacity().max_send_wr >= 5);
  CHECK(qp.capacity().max_recv_wr >= 9);
}

TEST_CASE_FIXTURE(Pair, "an attribute can be changed in RTS without naming a state") {
  REQUIRE(remote.qp.modify({.qp_access_flags = IBV_ACCESS_REMOTE_READ}, IBV_QP_ACCESS_FLAGS) == 0);
  CHECK(remote.qp.state() == IBV_QPS_RTS);
  local.qp.post({read(1), write(2)});
  CHECK(local.send_cq.take(2) == ok(1) + failed(2, IBV_WC_REM_INV_REQ_ERR));
}

TEST_CASE("sends before RTS and receives in RESET fail at once and leave no trace") {
  for (const ibv_qp_type type : kTypes) {
    CAPTURE(type);
    const Pair p({.qp = {.type = type}, .connected = false});
    CHECK(p.local.qp.try_receive(9, {}) == EINVAL);
    for (const ibv_qp_state next : kStepsUp) {
      const Posted posted = p.local.qp.try_post(std::vector{p.send(9)});
      CHECK((posted.error == EINVAL || posted.error == ENOMEM));
      CHECK(posted.bad_index == 0);
      p.local.qp.connect(p.remote.qp.number(), {}, next);
      p.local.receive_slots(next);
    }
    p.local.qp.move_to(IBV_QPS_ERR);
    CHECK(p.local.recv_cq.take(3) == flushed(IBV_QPS_INIT, 3));
    CHECK(p.local.send_cq.stays_empty());
  }
}

TEST_CASE("a QP in RTR responds, and its first message raises COMM_EST once") {
  Pair p({.connected = false});
  p.local.qp.connect(p.remote.qp.number());
  p.remote.qp.connect(p.local.qp.number(), {}, IBV_QPS_RTR);
  p.remote.receive_slots(1);
  p.local.qp.post({p.send(1), p.write(2), p.read(3)});
  CHECK(p.local.send_cq.take(3) == ok(1, 3));
  CHECK(p.remote.recv_cq.take(1) == ok(1));
  p.expect_written(1, 2);
  p.expect_read(3);
  CHECK(p.memory_as_expected());
  CHECK(p.remote.device.raises(IBV_EVENT_COMM_EST, p.remote.qp.get()));
  CHECK(p.remote.device.raises_nothing());
}

void drain_with_event(const Qp& qp) {
  REQUIRE(qp.modify({.qp_state = IBV_QPS_SQD, .en_sqd_async_notify = 1},
                    IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY) == 0);
}

TEST_CASE("SQD holds new sends until RTS, while receives carry on") {
  for (const ibv_qp_type type : kTypes) {
    CAPTURE(type);
    Pair p({.qp = {.type = type}});
    drain_with_event(p.local.qp);
    CHECK(p.local.device.raises(IBV_EVENT_SQ_DRAINED, p.local.qp.get()));
    p.remote.qp.move_to(IBV_QPS_SQD);
    p.remote.receive_slots(1, 2);
    p.local.qp.post({p.send(1), p.send(2)});
    CHECK(p.remote.recv_cq.stays_empty());

    p.local.qp.move_to(IBV_QPS_RTS);
    CHECK(p.local.send_cq.take(2) == ok(1, 2));
    CHECK(p.remote.recv_cq.take(2) == ok(1, 2));
    p.expect_sent(1, 2);
    CHECK(p.memory_as_expected());
  }
}

TEST_CASE_FIXTURE(Pair, "SQ_DRAINED waits for the message that has begun") {
  local.qp.post(send(1));
  CHECK(local.send_cq.stays_empty());
  drain_with_event(local.qp);
  CHECK(local.device.raises_nothing());
  CHECK(local.qp.query().sq_draining == 1);

  remote.receive_slots(1);
  CHECK(local.device.raises(IBV_EVENT_SQ_DRAINED, local.qp.get()));
  CHECK(local.qp.query().sq_draining == 0);
  CHECK(local.send_cq.take(1) == ok(1));
}

TEST_CASE_FIXTURE(Pair, "SQD raises no event unless asked, and ERR flushes what it held") {
  local.qp.move_to(IBV_QPS_SQD);
  CHECK(local.device.raises_nothing());
  local.qp.post(write(1));
  local.qp.move_to(IBV_QPS_ERR);
  CHECK(local.send_cq.take(1) == flushed(1));
  CHECK(memory_as_expected());
}

}  // namespace
}  // namespace sv::conformance
