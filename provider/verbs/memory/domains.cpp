#include "provider/verbs/memory/domains.h"

#include "provider/verbs/core/guard.h"
#include "provider/verbs/tables.h"

namespace sv::provider {
namespace {

using sim::Verb;

ibv_pd* alloc_pd(ibv_context* shown) {
  return create(shown, Verb::ibv_alloc_pd,
                [](Context& context) { return &context.make<Pd>().shown(); });
}

ibv_td* alloc_td(ibv_context* shown, ibv_td_init_attr* request) {
  return create(shown, Verb::ibv_alloc_td, [&](Context& context) {
    require_known(request->comp_mask, 0, "comp_mask");
    return &context.make<ThreadDomain>().shown();
  });
}

// Its allocators are offered for the device's own buffers, which here must be shared memory.
ibv_pd* alloc_parent_domain(ibv_context* shown, ibv_parent_domain_init_attr* request) {
  return create(shown, Verb::ibv_alloc_parent_domain, [&](Context& context) {
    require_known(request->comp_mask,
                  IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS | IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT,
                  "comp_mask");
    Use<Pd> base = context.use<Pd>(request->pd);
    if (base->is_parent_domain()) sim::refuse(EINVAL, "the PD is itself a parent domain");
    Use<ThreadDomain> thread_domain;
    if (request->td != nullptr) thread_domain = context.use<ThreadDomain>(request->td);
    return &context.make<Pd>(std::move(base), std::move(thread_domain)).shown();
  });
}

}  // namespace

ThreadDomain::ThreadDomain(Context& context) : ObjectOf(context) { shown() = {context.shown()}; }

Pd::Pd(Context& context) : ObjectOf(context, sim::Resource::pd) {
  shown() = {context.shown(), handle()};
}

Pd::Pd(Context& context, Use<Pd> base, Use<ThreadDomain> thread_domain)
    : ObjectOf(context), base_(std::move(base)), thread_domain_(std::move(thread_domain)) {
  shown() = {context.shown(), handle()};
}

void add_domain_verbs(abi::Ops& ops) {
  ops.alloc_pd = alloc_pd;
  ops.dealloc_pd = destroy<Pd, Verb::ibv_dealloc_pd>;
  ops.alloc_td = alloc_td;
  ops.dealloc_td = destroy<ThreadDomain, Verb::ibv_dealloc_td>;
  ops.alloc_parent_domain = alloc_parent_domain;
}

}  // namespace sv::provider
