#include "provider/verbs/queues/address.h"

#include "provider/checks/process_watch.h"
#include "provider/verbs/core/guard.h"
#include "provider/verbs/tables.h"
#include "sim/device/paths.h"

namespace sv::provider {
namespace {

ibv_ah* create_ah(ibv_pd* pd, ibv_ah_attr* attributes) {
  return create(pd->context, sim::Verb::ibv_create_ah, [&](Context& context) {
    if (attributes == nullptr) sim::refuse(EINVAL, "the attributes are null");
    if (context.config().is_iwarp()) sim::refuse(EOPNOTSUPP, "iWARP has no address handles");
    const hw::Path path = sim::checked_path(context.fabric(), context.device(), *attributes);
    return &context.make<AddressHandle>(context.use<Pd>(pd), path).shown();
  });
}

}  // namespace

AddressHandle::AddressHandle(Context& context, Use<Pd> pd, const hw::Path& path)
    : ObjectOf(context, sim::Resource::ah), pd_(std::move(pd)), path_(path) {
  shown() = {context.shown(), &pd_->shown(), handle()};
}

void AddressHandle::take_leave() {
  if (const auto watch = ProcessWatch::of(shared_process())) {
    watch->check_unused({Held::address_handle(handle()),
                         sim::Check::ah_destroyed_in_flight,
                         {{"handle made"}, provenance.made_at}});
  }
}

void add_address_verbs(abi::Ops& ops) {
  ops.create_ah = create_ah;
  ops.destroy_ah = destroy<AddressHandle, sim::Verb::ibv_destroy_ah>;
}

}  // namespace sv::provider
