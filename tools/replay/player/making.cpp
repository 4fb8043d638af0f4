// Steps that make, connect and destroy objects.
#include "tools/replay/player/steps.h"

namespace sv::tools::replay {
namespace {

void ensure_region(Objects& objects, const std::string& name, const step::Home& home) {
  if (!objects.regions.lives(name)) play(objects, step::RegMr{.name = name, .home = home});
}

ibv_cq* cq_for(Objects& objects, const std::string& given, const std::string& own,
               uint32_t device) {
  if (!given.empty()) return objects.cqs.handle(given);
  if (!objects.cqs.lives(own)) play(objects, step::CreateCq{.name = own, .device = device});
  return objects.cqs.handle(own);
}

void modify(ibv_qp* qp, ibv_qp_attr attributes, ibv_qp_state state, int mask) {
  attributes.qp_state = state;
  check_call("ibv_modify_qp", ibv_modify_qp(qp, &attributes, IBV_QP_STATE | mask));
}

ibv_qp_attr attributes_of(const step::Connection& connection) {
  const auto narrow = [](uint32_t value) { return static_cast<uint8_t>(value); };
  return {.path_mtu = connection.mtu,
          .qkey = connection.qkey,
          .rq_psn = connection.psn,
          .sq_psn = connection.psn,
          .qp_access_flags = connection.access,
          .max_rd_atomic = narrow(connection.max_rd_atomic),
          .max_dest_rd_atomic = narrow(connection.max_rd_atomic),
          .min_rnr_timer = narrow(connection.min_rnr_timer),
          .port_num = narrow(connection.port),
          .timeout = narrow(connection.timeout),
          .retry_cnt = narrow(connection.retry_cnt),
          .rnr_retry = narrow(connection.rnr_retry)};
}

template <class Entry>
void destroy_in(Named<Entry>& entries, const std::string& name, const char* verb) {
  if (name.empty()) return;
  check_call(verb, Destroyer()(entries.handle(name)));
  static_cast<void>(entries.at(name).handle.release());
}

}  // namespace

ibv_qp_state state_of(ibv_qp* qp) {
  ibv_qp_attr attributes{};
  ibv_qp_init_attr unused{};
  check_call("ibv_query_qp", ibv_query_qp(qp, &attributes, IBV_QP_STATE, &unused));
  return attributes.qp_state;
}

void play(Objects& objects, const step::RegMr& mr) {
  Region region{.bytes = std::vector<uint8_t>(mr.size)};
  fill_as_new(region.bytes, mr.name, 0);
  region.handle.reset(check_made(
      "ibv_reg_mr", ibv_reg_mr(objects.pd(mr.home), region.bytes.data(), mr.size, mr.access)));
  region.lkey = region.handle->lkey;
  region.rkey = region.handle->rkey;
  objects.regions.add(mr.name, std::move(region));
}

void play(Objects& objects, const step::AllocMw& mw) {
  ibv_mw* made = check_made("ibv_alloc_mw", ibv_alloc_mw(objects.pd(mw.home), IBV_MW_TYPE_2));
  objects.windows.add(mw.name, {Owned<ibv_mw>(made), made->rkey});
}

void play(Objects& objects, const step::CreateCq& cq) {
  ibv_context* context = objects.context(cq.device);
  Cq made;
  made.channel.reset(check_made("ibv_create_comp_channel", ibv_create_comp_channel(context)));
  stop_blocking(made.channel->fd);
  made.handle.reset(
      check_made("ibv_create_cq", ibv_create_cq(context, static_cast<int>(cq.size), nullptr,
                                                made.channel.get(), static_cast<int>(cq.vector))));
  objects.cqs.add(cq.name, std::move(made));
}

void play(Objects& objects, const step::CreateSrq& srq) {
  ensure_region(objects, srq.name, srq.home);
  ibv_srq_init_attr attributes{.attr = {.max_wr = srq.size, .max_sge = step::QpShape{}.max_sge}};
  ibv_srq* made = check_made("ibv_create_srq", ibv_create_srq(objects.pd(srq.home), &attributes));
  objects.srqs.add(srq.name, {Owned<ibv_srq>(made)});
  if (srq.limit == 0) return;
  ibv_srq_attr limit{.srq_limit = srq.limit};
  check_call("ibv_modify_srq", ibv_modify_srq(made, &limit, IBV_SRQ_LIMIT));
}

void play(Objects& objects, const step::CreateQp& qp) {
  const step::QpShape& shape = qp.shape;
  ensure_region(objects, qp.name, qp.home);
  ibv_qp_init_attr attributes{
      .send_cq = cq_for(objects, shape.send_cq, qp.name + ".send", qp.home.device),
      .recv_cq = cq_for(objects, shape.recv_cq, qp.name + ".recv", qp.home.device),
      .srq = shape.srq.empty() ? nullptr : objects.srqs.handle(shape.srq),
      .cap = {shape.max_send_wr, shape.max_recv_wr, shape.max_sge, shape.max_sge,
              shape.max_inline_data},
      .qp_type = shape.type,
      .sq_sig_all = shape.signal_all ? 1 : 0};
  ibv_qp* made = check_made("ibv_create_qp", ibv_create_qp(objects.pd(qp.home), &attributes));
  objects.qps.add(qp.name, {Owned<ibv_qp>(made), made->qp_num, qp.home.device});
}

void play(Objects& objects, const step::Connect& connect) {
  if (connect.state < IBV_QPS_INIT || connect.state > IBV_QPS_RTS) {
    throw Error("connect stops at INIT, RTR or RTS; modify_qp reaches the other states");
  }
  ibv_qp* handle = objects.qps.handle(connect.qp);
  Qp& qp = objects.qps.at(connect.qp);
  if (!connect.to.empty()) qp.peer = connect.to;
  ibv_qp_attr attributes = attributes_of(connect.connection);
  const bool datagram = handle->qp_type == IBV_QPT_UD;
  const bool reliable = handle->qp_type == IBV_QPT_RC;
  const ibv_qp_state start = state_of(handle);

  if (start == IBV_QPS_RESET) {
    qp.port = attributes.port_num;
    modify(handle, attributes, IBV_QPS_INIT,
           IBV_QP_PKEY_INDEX | IBV_QP_PORT | (datagram ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS));
  }
  if (start < IBV_QPS_RTR && connect.state >= IBV_QPS_RTR) {
    int mask = reliable ? IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER : 0;
    if (!datagram) {
      if (qp.peer.empty()) throw Error("a connected QP needs \"to\" to reach RTR");
      const Qp& peer = objects.qps.at(qp.peer);
      attributes.dest_qp_num = peer.number;
      attributes.ah_attr = objects.path(qp, peer);
      mask |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
    }
    modify(handle, attributes, IBV_QPS_RTR, mask);
  }
  if (connect.state == IBV_QPS_RTS) {
    const int retries =
        IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
    modify(handle, attributes, IBV_QPS_RTS, IBV_QP_SQ_PSN | (reliable ? retries : 0));
  }
}

void play(Objects& objects, const step::Pair& pair) {
  for (const size_t side : {0, 1}) {
    play(objects, step::CreateQp{pair.qps[side], {.device = pair.devices[side]}, pair.shape});
  }
  for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTS}) {
    for (const size_t side : {0, 1}) {
      play(objects, step::Connect{pair.qps[side], pair.qps[1 - side], state, pair.connection});
    }
  }
}

void play(Objects& objects, const step::ModifyQp& step) {
  modify(objects.qps.handle(step.qp), {}, step.state, 0);
}

void play(Objects& objects, const step::Destroy& destroy) {
  destroy_in(objects.qps, destroy.qp, "ibv_destroy_qp");
  destroy_in(objects.cqs, destroy.cq, "ibv_destroy_cq");
  destroy_in(objects.srqs, destroy.srq, "ibv_destroy_srq");
  destroy_in(objects.regions, destroy.mr, "ibv_dereg_mr");
}

}  // namespace sv::tools::replay
