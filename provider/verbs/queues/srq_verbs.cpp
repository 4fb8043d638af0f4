#include "provider/verbs/core/guard.h"
#include "provider/verbs/queues/srq.h"
#include "provider/verbs/tables.h"

namespace sv::provider {
namespace {

using sim::Verb;

ibv_srq* create_srq_ex(ibv_context* shown, ibv_srq_init_attr_ex* request) {
  return create(shown, Verb::ibv_create_srq, [&](Context& context) {
    constexpr uint32_t kXrcParts = IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ;
    const uint32_t mask = request->comp_mask;
    const ibv_srq_type type =
        (mask & IBV_SRQ_INIT_ATTR_TYPE) != 0 ? request->srq_type : IBV_SRQT_BASIC;
    context.require(&sim::Capabilities::srq, "srq");
    require_known(mask, IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD | kXrcParts, "comp_mask",
                  EOPNOTSUPP);
    if (type != IBV_SRQT_BASIC && type != IBV_SRQT_XRC)
      sim::refuse(EOPNOTSUPP, "the device has basic and XRC SRQs only");
    if ((mask & IBV_SRQ_INIT_ATTR_PD) == 0)
      sim::refuse(EINVAL, "comp_mask lacks IBV_SRQ_INIT_ATTR_PD");
    if (request->attr.max_wr == 0) sim::refuse(EINVAL, "max_wr is 0");
    const ibv_srq_attr sizes{
        context.queue_size("max_wr", request->attr.max_wr, &sim::Limits::max_srq_wr),
        context.sge_count("max_sge", request->attr.max_sge, &sim::Limits::max_recv_sge)};
    Use<XrcDomain> domain;
    Use<Cq> cq;
    if (type == IBV_SRQT_XRC) {
      if ((mask & kXrcParts) != kXrcParts)
        sim::refuse(EINVAL, "an XRC SRQ needs IBV_SRQ_INIT_ATTR_XRCD and _CQ");
      domain = context.use<XrcDomain>(request->xrcd);
      cq = context.use_own<Cq>(request->cq);
    }
    const sim::os::UntrackedAllocations tagged_nodes;
    ibv_srq& srq =
        context.make<Srq>(context.use<Pd>(request->pd), sizes, std::move(domain), std::move(cq))
            .shown()
            .srq;
    srq.srq_context = request->srq_context;
    request->attr.max_wr = sizes.max_wr;
    request->attr.max_sge = sizes.max_sge;
    return &srq;
  });
}

ibv_srq* create_srq(ibv_pd* pd, ibv_srq_init_attr* request) {
  ibv_srq_init_attr_ex extended{.srq_context = request->srq_context,
                                .attr = request->attr,
                                .comp_mask = IBV_SRQ_INIT_ATTR_PD,
                                .pd = pd};
  ibv_srq* srq = create_srq_ex(pd->context, &extended);
  request->attr = extended.attr;
  return srq;
}

int modify_srq(ibv_srq* srq, ibv_srq_attr* attributes, int mask) {
  return perform(srq->context, Verb::ibv_modify_srq,
                 [&](Context& context) { context.use_own<Srq>(srq)->modify(*attributes, mask); });
}

int query_srq(ibv_srq* srq, ibv_srq_attr* attributes) {
  return perform(srq->context, Verb::ibv_query_srq,
                 [&](Context& context) { *attributes = context.use_own<Srq>(srq)->query(); });
}

int get_srq_num(ibv_srq* shown, uint32_t* number) {
  Srq& srq = Srq::of(shown);
  if (!srq.is_xrc()) return EOPNOTSUPP;
  *number = srq.shown().number;
  return 0;
}

}  // namespace

void add_srq_verbs(abi::Ops& ops) {
  ops.create_srq = create_srq;
  ops.create_srq_ex = create_srq_ex;
  ops.modify_srq = modify_srq;
  ops.query_srq = query_srq;
  ops.get_srq_num = get_srq_num;
  ops.destroy_srq = destroy<Srq, Verb::ibv_destroy_srq>;
}

}  // namespace sv::provider
