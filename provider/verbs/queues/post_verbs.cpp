// The verbs that post work.
#include "provider/verbs/core/guard.h"
#include "provider/verbs/queues/queue_pair.h"
#include "provider/verbs/tables.h"

namespace sv::provider {
namespace {

using sim::Verb;

template <class Wr>
[[gnu::cold]] int refuse_list(const Object& object, Verb verb, Wr* list, Wr** bad) try {
  if (bad != nullptr) *bad = list;
  object.require_own();
  sim::refuse(EINVAL, "this half of XRC has no such queue");
} catch (const std::exception& exception) {
  return explain_refusal(verb, exception);
}

int post_checked(QueuePair& qp, ibv_send_wr* list, ibv_send_wr** bad) {
  const SingleUser::Stay stay(qp.single_sender(), qp.process());
  if (qp.batch) qp.batch->check_not_inside("ibv_post_send");
  return qp.sends()->post(list, bad, SendSide::Origin::list);
}

int post_send(ibv_qp* shown, ibv_send_wr* list, ibv_send_wr** bad) {
  Qp& qp = Qp::of(shown);
  if (qp.sends() == nullptr || qp.process().is_inherited())
    return refuse_list(qp, Verb::ibv_post_send, list, bad);
  if (qp.is_checked()) [[unlikely]]
    return post_checked(static_cast<QueuePair&>(qp), list, bad);
  return qp.sends()->post(list, bad, SendSide::Origin::list);
}

int post_recv(ibv_qp* shown, ibv_recv_wr* list, ibv_recv_wr** bad) {
  const Qp& qp = Qp::of(shown);
  if (qp.receives() == nullptr || qp.process().is_inherited())
    return refuse_list(qp, Verb::ibv_post_recv, list, bad);
  return qp.receives()->post(list, bad);
}

int post_srq_recv(ibv_srq* shown, ibv_recv_wr* list, ibv_recv_wr** bad) {
  Srq& srq = Srq::of(shown);
  if (srq.process().is_inherited()) return refuse_list(srq, Verb::ibv_post_srq_recv, list, bad);
  return srq.post(list, bad);
}

int bind_mw(ibv_qp* shown, ibv_mw* window, ibv_mw_bind* request) {
  const Qp& qp = Qp::of(shown);
  const auto check = [&](const Context&) {
    qp.require_own();
    if (qp.sends() == nullptr) sim::refuse(EINVAL, "an XRC_RECV QP has no send queue");
  };
  if (const int error = perform(shown->context, Verb::ibv_bind_mw, check, qp.own_context()))
    return error;
  ibv_send_wr wr{
      .wr_id = request->wr_id, .opcode = IBV_WR_BIND_MW, .send_flags = request->send_flags};
  wr.bind_mw = {window, ibv_inc_rkey(window->rkey), request->bind_info};
  const int error = qp.sends()->post(&wr, nullptr, SendSide::Origin::bind_verb);
  if (error == 0) window->rkey = wr.bind_mw.rkey;
  return error;
}

}  // namespace

void add_post_verbs(abi::Ops& ops) {
  ops.post_send = post_send;
  ops.post_recv = post_recv;
  ops.post_srq_recv = post_srq_recv;
  ops.bind_mw = bind_mw;
}

}  // namespace sv::provider
