#include "provider/verbs/memory/region.h"

#include "provider/verbs/completion/cq.h"
#include "provider/verbs/core/guard.h"
#include "provider/verbs/queues/queue_pair.h"
#include "sim/log/stack.h"

namespace sv::provider {

void check_access(const Context& context, uint32_t access) {
  constexpr uint32_t kKnown = 2 * IBV_ACCESS_HUGETLB - 1;
  require_known(access & ~IBV_ACCESS_OPTIONAL_RANGE, kKnown, "access");
  if ((access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)) != 0 &&
      (access & IBV_ACCESS_LOCAL_WRITE) == 0) {
    sim::refuse(EINVAL,
                "IBV_ACCESS_REMOTE_WRITE and _REMOTE_ATOMIC need IBV_ACCESS_LOCAL_WRITE too");
  }
  if ((access & IBV_ACCESS_ON_DEMAND) != 0)
    context.require(&sim::Capabilities::on_demand_paging, "on_demand_paging");
}

Region::Region(Context& context, Use<Pd> pd, const sim::Region& region, Use<Object> backing)
    : ObjectOf(context, sim::Resource::mr), pd_(std::move(pd)), backing_(std::move(backing)) {
  describe(region);
  key_ = process().keys().add(description_);
  const bool is_null = region.kind == sim::KeyKind::null_region;
  shown().mr = {.context = context.shown(),
                .pd = &pd_->shown(),
                .length = region.length,
                .handle = handle(),
                .lkey = key_.value(),
                .rkey = is_null ? 0 : key_.value()};
  shown().type = is_null ? abi::MrType::null : abi::MrType::plain;
}

Region::~Region() {
  if (process().keys().find(key_)->key != 0) end_access({});
  process().keys().remove(key_);
}

void Region::describe(const sim::Region& region) {
  description_ = region;
  description_.pd = pd_->number();
  description_.site = sim::calling_site_and_callers(fabric());
  // libibverbs undoes fork protection for all but these, and gave none to device memory.
  shown().access = static_cast<int>(region.access) | (backing_ ? IBV_ACCESS_ON_DEMAND : 0);
}

void Region::redefine(Use<Pd> pd, const sim::Region& region) {
  check_unused();
  end_access({});
  if (pd) {
    const std::lock_guard lock(table_mutex());
    std::swap(pd_, pd);
  }
  describe(region);
  process().keys().redefine(key_, description_);
}

void Region::check_unused() const {
  if (process().keys().has_windows(key_))
    sim::refuse(EBUSY, "a window is still bound to the region");
}

void Region::take_leave() {
  if (fabric().records(sim::Recording::checks)) {
    for (const auto& qp : context().all<QueuePair>()) qp->check_not_using(key_, description_.site);
  }
  end_access(sim::calling_site_and_callers(fabric()));
}

void Region::end_access(sim::Frame site) {
  process().keys().invalidate(key_, site);
  process().synchronize();
  if (!process().keys().find(key_)->scattered) return;
  for (const auto& cq : context().all<Cq>()) cq->land_payloads();
}

}  // namespace sv::provider
