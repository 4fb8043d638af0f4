// Making, changing and destroying QPs.
#include "provider/verbs/core/guard.h"
#include "provider/verbs/queues/queue_pair.h"
#include "provider/verbs/queues/xrc_target.h"
#include "provider/verbs/tables.h"
#include "sim/config/names.h"

namespace sv::provider {
namespace {

using sim::Capabilities;
using sim::Verb;

void check_type(const Context& context, ibv_qp_type type) {
  switch (type) {
    case IBV_QPT_RC:
      return;
    case IBV_QPT_UC:
      return context.require(&Capabilities::uc, "uc");
    case IBV_QPT_UD:
      return context.require(&Capabilities::ud, "ud");
    case IBV_QPT_XRC_SEND:
    case IBV_QPT_XRC_RECV:
      return context.require(&Capabilities::xrc, "xrc");
    default:
      sim::refuse(type == IBV_QPT_RAW_PACKET || type == IBV_QPT_DRIVER ? EOPNOTSUPP : EINVAL,
                  "qp_type is ", static_cast<int>(type), ", and the device has RC, UC, UD and XRC");
  }
}

void check_operations(const Context& context, ibv_qp_type type, uint64_t flags) {
  uint64_t supported = 0;
  for (size_t index = 0; index < hw::kOpcodeCount; ++index) {
    const auto opcode = static_cast<hw::Opcode>(index);
    const bool is_atomic_write = opcode == hw::Opcode::atomic_write;
    if (!WqeWriter::is_supported(opcode, context.config().capabilities) ||
        !WqeWriter::suits(opcode, type) || (is_atomic_write && !abi::qp_ex_has_atomic_write())) {
      continue;
    }
    supported |= send_ops_flag(sim::info(opcode).wr_opcode);
  }
  require_known(flags, supported,
                sim::concat("send_ops_flags, for ", sim::name_in(sim::kQpTypeNames, type), ","),
                EOPNOTSUPP);
}

ibv_qp_cap checked_sizes(const Context& context, const ibv_qp_cap& asked, bool has_own_receives) {
  context.queue_size("cap.max_inline_data", asked.max_inline_data, &sim::Limits::max_inline_data);
  return {context.queue_size("cap.max_send_wr", asked.max_send_wr, &sim::Limits::max_qp_wr),
          has_own_receives
              ? context.queue_size("cap.max_recv_wr", asked.max_recv_wr, &sim::Limits::max_qp_wr)
              : 0,
          context.sge_count("cap.max_send_sge", asked.max_send_sge, &sim::Limits::max_send_sge),
          has_own_receives ? context.sge_count("cap.max_recv_sge", asked.max_recv_sge,
                                               &sim::Limits::max_recv_sge)
                           : 0,
          asked.max_inline_data};
}

Qp& make_queue_pair(Context& context, ibv_qp_init_attr_ex& request) {
  if ((request.comp_mask & IBV_QP_INIT_ATTR_PD) == 0)
    sim::refuse(EINVAL, "comp_mask lacks IBV_QP_INIT_ATTR_PD");
  const bool builds = (request.comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) != 0;
  if (builds) check_operations(context, request.qp_type, request.send_ops_flags);
  QueuePair::Parts parts{context.use<Pd>(request.pd), context.use_own<Cq>(request.send_cq)};
  if (request.qp_type != IBV_QPT_XRC_SEND) {
    parts.receive_cq = context.use_own<Cq>(request.recv_cq);
    if (request.srq != nullptr) parts.srq = context.use_own<Srq>(request.srq);
    if (parts.srq && parts.srq->is_xrc())
      sim::refuse(EINVAL, "an XRC SRQ is chosen by each message, and not by a QP");
    if (parts.srq && request.qp_type == IBV_QPT_UC && context.config().behaviour.refuse_uc_on_srq)
      sim::refuse(EINVAL, "only RC and UD QPs are sure to be allowed an SRQ (refuse_uc_on_srq)");
  }
  const ibv_qp_cap sizes = checked_sizes(context, request.cap, parts.receive_cq && !parts.srq);
  auto& qp = context.make<QueuePair>(std::move(parts), request, sizes);
  if (builds) qp.batch = std::make_unique<Batch>(qp, sizes, request.send_ops_flags);
  request.cap = sizes;
  return qp;
}

ibv_qp* create_qp_ex(ibv_context* shown, ibv_qp_init_attr_ex* request) {
  return create(shown, Verb::ibv_create_qp, [&](Context& context) {
    const uint32_t mask = request->comp_mask;
    check_type(context, request->qp_type);
    require_known(mask,
                  IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_XRCD | IBV_QP_INIT_ATTR_CREATE_FLAGS |
                      IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
                  "comp_mask", EOPNOTSUPP);
    if ((mask & IBV_QP_INIT_ATTR_CREATE_FLAGS) != 0)
      require_known(request->create_flags, 0, "create_flags", EOPNOTSUPP);
    if (request->qp_type != IBV_QPT_XRC_RECV) return &make_queue_pair(context, *request).shown().qp;
    if ((mask & IBV_QP_INIT_ATTR_XRCD) == 0)
      sim::refuse(EINVAL, "an XRC_RECV QP needs IBV_QP_INIT_ATTR_XRCD");
    return &context.make<XrcTarget>(context.use<XrcDomain>(request->xrcd), request->qp_context)
                .shown()
                .qp;
  });
}

ibv_qp* create_qp(ibv_pd* pd, ibv_qp_init_attr* request) {
  ibv_qp_init_attr_ex extended{request->qp_context, request->send_cq,    request->recv_cq,
                               request->srq,        request->cap,        request->qp_type,
                               request->sq_sig_all, IBV_QP_INIT_ATTR_PD, pd};
  ibv_qp* qp = create_qp_ex(pd->context, &extended);
  request->cap = extended.cap;
  return qp;
}

ibv_qp* open_qp(ibv_context* shown, ibv_qp_open_attr* request) {
  return create(shown, Verb::ibv_open_qp, [&](Context& context) {
    constexpr uint32_t kNeeded =
        IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE;
    require_known(request->comp_mask, kNeeded | IBV_QP_OPEN_ATTR_CONTEXT, "comp_mask", EOPNOTSUPP);
    if ((request->comp_mask & kNeeded) != kNeeded || request->qp_type != IBV_QPT_XRC_RECV) {
      sim::refuse(EINVAL, "it needs a number, an XRC domain and the type XRC_RECV");
    }
    void* program_context =
        (request->comp_mask & IBV_QP_OPEN_ATTR_CONTEXT) != 0 ? request->qp_context : nullptr;
    return &context
                .make<XrcTarget>(context.use<XrcDomain>(request->xrcd), program_context,
                                 hw::Qpn(request->qp_num))
                .shown()
                .qp;
  });
}

template <class Body>
int with_qp(ibv_qp* qp, Verb verb, const Body& body, std::optional<ibv_qp_state> qp_state = {}) {
  return perform(
      qp->context, verb, [&](Context& context) { body(*context.use_own<Qp>(qp)); },
      Qp::of(qp).own_context(), qp_state);
}

int modify_qp(ibv_qp* shown, ibv_qp_attr* attributes, int mask) {
  const auto modify = [&](Qp& qp) {
    if (attributes == nullptr) sim::refuse(EINVAL, "the attributes are null");
    if ((mask & IBV_QP_RATE_LIMIT) != 0) sim::refuse(EOPNOTSUPP, "the device has no rate limits");
    const bool tears_down = (mask & IBV_QP_STATE) != 0 && (attributes->qp_state == IBV_QPS_ERR ||
                                                           attributes->qp_state == IBV_QPS_RESET);
    if (!tears_down && (qp.fabric().is_fatal(qp.context().device()) || qp.context().was_removed()))
      refuse_on_failed_device();
    qp.modify(*attributes, mask);
  };
  const bool moves = attributes != nullptr && (mask & IBV_QP_STATE) != 0;
  return with_qp(shown, Verb::ibv_modify_qp, modify, moves ? attributes->qp_state : shown->state);
}

int query_qp(ibv_qp* shown, ibv_qp_attr* attributes, int /*mask*/, ibv_qp_init_attr* creation) {
  return with_qp(shown, Verb::ibv_query_qp, [&](Qp& qp) {
    if (attributes == nullptr || creation == nullptr)
      sim::refuse(EINVAL, "both sets of attributes are needed");
    qp.query(*attributes, *creation);
  });
}

int destroy_qp(ibv_qp* qp) {
  return destroy<Qp, Verb::ibv_destroy_qp>(qp, Qp::of(qp).own_context());
}

template <Verb Called, void (QueuePair::*Change)(const ibv_gid&, uint16_t)>
int change_groups(ibv_qp* shown, const ibv_gid* gid, uint16_t lid) {
  return with_qp(shown, Called, [&](Qp& qp) {
    qp.context().require(&Capabilities::multicast, "multicast");
    auto* pair = dynamic_cast<QueuePair*>(&qp);
    if (pair == nullptr || gid == nullptr) sim::refuse(EINVAL, "it needs a UD QP and a GID");
    (pair->*Change)(*gid, lid);
  });
}

}  // namespace

void add_qp_verbs(abi::Ops& ops) {
  ops.create_qp = create_qp;
  ops.create_qp_ex = create_qp_ex;
  ops.open_qp = open_qp;
  ops.modify_qp = modify_qp;
  ops.query_qp = query_qp;
  ops.destroy_qp = destroy_qp;
  ops.attach_mcast = change_groups<Verb::ibv_attach_mcast, &QueuePair::attach_to_group>;
  ops.detach_mcast = change_groups<Verb::ibv_detach_mcast, &QueuePair::detach_from_group>;
}

}  // namespace sv::provider
