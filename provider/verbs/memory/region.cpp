#include "provider/verbs/memory/region.h"

#include "provider/checks/forks.h"
#include "provider/checks/process_watch.h"
#include "provider/verbs/completion/cq.h"
#include "provider/verbs/core/guard.h"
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
    : ObjectOf(context, sim::Resource::mr),
      pd_(std::move(pd)),
      backing_(std::move(backing)),
      pages_(take_pages(region)) {
  describe(region);
  key_ = process().keys().add(description_, reuses_keys());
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
  process().keys().remove(key_, reuses_keys());
}

Region::Pages Region::take_pages(const sim::Region& region) const {
  if (region.kind != sim::KeyKind::region || backing_) return {};
  const sim::Range range = sim::Range{region.address, region.address + region.length}.whole_pages();
  Pages pages{LockedMemory(*this, range.length())};
  if (context().config().behaviour.pin_pages || fabric().records(sim::Recording::checks))
    pages.pinned = std::make_unique<sim::PinnedPages>(process().arena(), process().id(), range);
  pages.fork_watch = watch_forks(process(), context().config().behaviour);
  return pages;
}

void Region::describe(const sim::Region& region) {
  ++process().record().memory_version;
  description_ = region;
  description_.pd = pd_->number();
  description_.pin = pages_.pinned ? pages_.pinned->ref() : sim::Ref<sim::Pin>();
  description_.site = sim::calling_site_and_callers(fabric());
  // libibverbs undoes fork protection for all but these, and gave none to device memory.
  shown().access = static_cast<int>(region.access) | (backing_ ? IBV_ACCESS_ON_DEMAND : 0);
}

void Region::redefine(Use<Pd> pd, const sim::Region& region, bool pins_anew) {
  check_unused();
  Pages pages = pins_anew ? take_pages(region) : Pages{};
  end_access({});
  if (pins_anew) std::swap(pages_, pages);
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
  if (const auto watch = ProcessWatch::of(shared_process())) {
    watch->check_unused({Held::key(key_.value()),
                         sim::Check::region_deregistered_in_flight,
                         {{"region registered"}, description_.site}});
  }
  end_access(sim::calling_site_and_callers(fabric()));
}

void Region::end_access(sim::Frame site) {
  process().keys().invalidate(key_, site);
  ++process().record().memory_version;
  process().synchronize();
  if (!process().keys().find(key_)->scattered) return;
  for (const auto& cq : context().all<Cq>()) cq->land_payloads();
}

}  // namespace sv::provider
