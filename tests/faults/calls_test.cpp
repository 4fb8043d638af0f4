// Any verb can be made to fail, and then works at the next try: the failure changed nothing.
#include <doctest/doctest.h>
#include <fcntl.h>

#include <functional>

#include "armed.h"
#include "fixture/pair.h"

namespace sv::test {
namespace {

using namespace fixture;

// No verb gives this one of its own accord.
constexpr int kInjected = EXDEV;

// `call` gives the errno, or 0.
void check_verb(const std::string& verb, const std::function<int()>& call) {
  CAPTURE(verb);
  const Armed rule(
      R"({"on": "call", "nth": 1, "do": "errno", "errno": "EXDEV", "match": {"verb": ")" + verb +
      "\"}}");
  CHECK(call() == kInjected);
  CHECK(call() == 0);
}

int errno_if_negative(int result) { return result < 0 ? errno : result; }

#define RETURNS(verb, ...) check_verb(#verb, [&] { return verb(__VA_ARGS__); })
#define SETS_ERRNO(verb, ...) \
  check_verb(#verb, [&] { return errno_if_negative(verb(__VA_ARGS__)); })
#define MAKES(object, verb, ...)                                                            \
  decltype(verb(__VA_ARGS__)) object = nullptr;                                             \
  check_verb(#verb, [&] { return ((object) = verb(__VA_ARGS__)) != nullptr ? 0 : errno; }); \
  REQUIRE((object) != nullptr)

TEST_CASE("verbs of a device and its domains") {
  const Device device;
  MAKES(context, ibv_open_device, device.context()->device);
  ibv_device_attr attributes{};
  RETURNS(ibv_query_device, context, &attributes);
  ibv_port_attr port{};
  RETURNS(ibv_query_port, context, 1, &port);
  ibv_values_ex values{.comp_mask = IBV_VALUES_MASK_RAW_CLOCK};
  RETURNS(ibv_query_rt_values_ex, context, &values);
  MAKES(pd, ibv_alloc_pd, context);
  ibv_td_init_attr thread{};
  MAKES(td, ibv_alloc_td, context, &thread);
  ibv_parent_domain_init_attr parts{.pd = pd, .td = td};
  MAKES(parent, ibv_alloc_parent_domain, context, &parts);
  ibv_ah_attr route = device.route();
  MAKES(ah, ibv_create_ah, pd, &route);
  RETURNS(ibv_destroy_ah, ah);
  RETURNS(ibv_dealloc_pd, parent);
  RETURNS(ibv_dealloc_td, td);
  ibv_dealloc_pd(pd);
  ibv_close_device(context);
}

TEST_CASE("verbs of memory") {
  const Pair pair;
  ibv_pd* pd = pair.local.device.pd();
  std::vector<uint8_t> bytes(4096);
  MAKES(mr, ibv_reg_mr, pd, bytes.data(), bytes.size(), IBV_ACCESS_LOCAL_WRITE);
  SETS_ERRNO(ibv_rereg_mr, mr, IBV_REREG_MR_CHANGE_ACCESS, nullptr, nullptr, 0,
             IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);
  MAKES(mw, ibv_alloc_mw, pd, IBV_MW_TYPE_1);
  ibv_mw_bind bind{1,
                   IBV_SEND_SIGNALED,
                   {mr, reinterpret_cast<uintptr_t>(mr->addr), 64, IBV_ACCESS_REMOTE_READ}};
  RETURNS(ibv_bind_mw, pair.local.qp.get(), mw, &bind);
  CHECK(pair.local.send_cq.take(1) == ok(1));
  RETURNS(ibv_dealloc_mw, mw);
  RETURNS(ibv_dereg_mr, mr);

  MAKES(null_mr, ibv_alloc_null_mr, pd);
  ibv_dereg_mr(null_mr);
  const Buffer paged(pd, 4096, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_ON_DEMAND);
  ibv_sge range = paged.whole();
  RETURNS(ibv_advise_mr, pd, IBV_ADVISE_MR_ADVICE_PREFETCH, 0, &range, 1);

  ibv_alloc_dm_attr size{.length = 64};
  MAKES(dm, ibv_alloc_dm, pd->context, &size);
  RETURNS(ibv_memcpy_to_dm, dm, 0, bytes.data(), 64);
  RETURNS(ibv_memcpy_from_dm, bytes.data(), dm, 0, 64);
  MAKES(dm_mr, ibv_reg_dm_mr, pd, dm, 0, 64, IBV_ACCESS_ZERO_BASED);
  ibv_dereg_mr(dm_mr);
  RETURNS(ibv_free_dm, dm);
}

TEST_CASE("verbs of queues") {
  const Device device;
  MAKES(channel, ibv_create_comp_channel, device.context());
  MAKES(cq, ibv_create_cq, device.context(), 8, nullptr, channel, 0);
  RETURNS(ibv_resize_cq, cq, 16);
  ibv_modify_cq_attr moderation{IBV_CQ_ATTR_MODERATE, {1, 1}};
  RETURNS(ibv_modify_cq, cq, &moderation);
  RETURNS(ibv_req_notify_cq, cq, 0);
  ibv_wc wc{};
  check_verb("ibv_poll_cq", [&] { return ibv_poll_cq(cq, 1, &wc) < 0 ? kInjected : 0; });

  ibv_srq_init_attr shared{.attr = {4, 1}};
  MAKES(srq, ibv_create_srq, device.pd(), &shared);
  RETURNS(ibv_query_srq, srq, &shared.attr);
  RETURNS(ibv_modify_srq, srq, &shared.attr, IBV_SRQ_LIMIT);
  ibv_recv_wr receive{};
  ibv_recv_wr* bad = nullptr;
  RETURNS(ibv_post_srq_recv, srq, &receive, &bad);
  RETURNS(ibv_destroy_srq, srq);

  ibv_qp_init_attr shape{.send_cq = cq, .recv_cq = cq, .cap = {4, 4, 1, 1}, .qp_type = IBV_QPT_UD};
  MAKES(qp, ibv_create_qp, device.pd(), &shape);
  ibv_qp_attr init{.qp_state = IBV_QPS_INIT, .port_num = 1};
  RETURNS(ibv_modify_qp, qp, &init, required_mask(IBV_QPT_UD, IBV_QPS_INIT));
  RETURNS(ibv_query_qp, qp, &init, IBV_QP_STATE, &shape);
  RETURNS(ibv_post_recv, qp, &receive, &bad);
  const ibv_gid group{.raw = {0xFF, 0x0E, 1}};
  RETURNS(ibv_attach_mcast, qp, &group, 0xC001);
  RETURNS(ibv_detach_mcast, qp, &group, 0xC001);

  const Armed failure(R"({"on": "time", "do": "qp_error"})");
  ibv_cq* woken = nullptr;
  void* unused = nullptr;
  SETS_ERRNO(ibv_get_cq_event, channel, &woken, &unused);
  ibv_ack_cq_events(cq, 1);
  ibv_async_event event{};
  SETS_ERRNO(ibv_get_async_event, device.context(), &event);
  ibv_ack_async_event(&event);

  RETURNS(ibv_destroy_qp, qp);
  RETURNS(ibv_destroy_cq, cq);
  ibv_destroy_comp_channel(channel);
}

TEST_CASE("verbs of XRC") {
  const Device device;
  ibv_xrcd_init_attr anonymous{IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, -1, O_CREAT};
  MAKES(xrcd, ibv_open_xrcd, device.context(), &anonymous);
  ibv_qp_init_attr_ex shape{
      .qp_type = IBV_QPT_XRC_RECV, .comp_mask = IBV_QP_INIT_ATTR_XRCD, .xrcd = xrcd};
  MAKES(target, ibv_create_qp_ex, device.context(), &shape);
  ibv_qp_open_attr which{IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE,
                         target->qp_num, xrcd, nullptr, IBV_QPT_XRC_RECV};
  MAKES(opened, ibv_open_qp, device.context(), &which);
  ibv_destroy_qp(opened);
  ibv_destroy_qp(target);
  RETURNS(ibv_close_xrcd, xrcd);
}

}  // namespace
}  // namespace sv::test
