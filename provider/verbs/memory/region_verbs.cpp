// Registering ordinary memory.
#include "provider/verbs/core/guard.h"
#include "provider/verbs/memory/region.h"
#include "provider/verbs/tables.h"
#include "sim/memory/address_space.h"
#include "sim/os/mappings.h"

namespace sv::provider {
namespace {

using sim::Hex;
using sim::Verb;

sim::Region checked_region(const Context& context, uint64_t address, uint64_t length, uint64_t iova,
                           uint32_t access) {
  check_access(context, access);
  if ((access & IBV_ACCESS_ZERO_BASED) != 0) iova = 0;
  const bool on_demand = (access & IBV_ACCESS_ON_DEMAND) != 0;
  const sim::Range pages = sim::Range{address, address + length}.whole_pages();
  if (address + length < address || iova + length < iova ||
      (!on_demand && pages.end < address + length)) {
    sim::refuse(EINVAL, length, " bytes at ", Hex{address}, " wrap round the address space");
  }
  if (length == 0 && pages.empty())
    sim::refuse(EINVAL, "0 bytes at ", Hex{address}, " cover no page, and a region needs one");
  // A window may be given rights to write that its region lacks.
  const bool writing = (access & (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND)) != 0;
  if (const auto refusal =
          on_demand ? std::nullopt
                    : sim::refusal_to_pin(pages, writing,
                                          context.config().behaviour.refuse_file_mappings)) {
    sim::refuse(EFAULT, "the ", length, " bytes at ", Hex{address}, " ", *refusal);
  }
  return {.kind = on_demand ? sim::KeyKind::on_demand_region : sim::KeyKind::region,
          .access = access & (~IBV_ACCESS_OPTIONAL_RANGE | IBV_ACCESS_RELAXED_ORDERING),
          .iova = iova,
          .length = length,
          .address = address};
}

ibv_mr* reg_mr(ibv_pd* pd, void* address, size_t length, uint64_t iova, int access) {
  return create(pd->context, Verb::ibv_reg_mr, [&](Context& context) {
    Use<Pd> domain = context.use<Pd>(pd);
    const auto start = reinterpret_cast<uint64_t>(address);
    if ((start - iova) % sim::page_size() != 0) {
      sim::refuse(EINVAL, "the iova, ", Hex{iova}, ", and the address, ", Hex{start},
                  ", must have the same offset in their pages");
    }
    const sim::Region region = checked_region(context, start, length, iova, access);
    return &context.make<Region>(std::move(domain), region).shown().mr;
  });
}

int rereg_mr(abi::verbs_mr* mr, int flags, ibv_pd* pd, void* address, size_t length, int access) {
  return perform(mr->mr.context, Verb::ibv_rereg_mr, [&](Context& context) {
    const Use<Region> region = context.use_own<Region>(&mr->mr);
    if (region->has_backing())
      sim::refuse(EINVAL, "a region of device memory or of a dma-buf cannot be changed");
    sim::Region wanted = region->description();
    if ((flags & IBV_REREG_MR_CHANGE_TRANSLATION) != 0) {
      wanted.iova = wanted.address = reinterpret_cast<uint64_t>(address);
      wanted.length = length;
    }
    if ((flags & IBV_REREG_MR_CHANGE_ACCESS) != 0) wanted.access = access;
    const sim::KeyKind kind = wanted.kind;
    wanted = checked_region(context, wanted.address, wanted.length, wanted.iova, wanted.access);
    region->redefine((flags & IBV_REREG_MR_CHANGE_PD) != 0 ? context.use<Pd>(pd) : Use<Pd>(),
                     wanted, (flags & IBV_REREG_MR_CHANGE_TRANSLATION) != 0 || wanted.kind != kind);
  });
}

ibv_mr* alloc_null_mr(ibv_pd* pd) {
  return create(pd->context, Verb::ibv_alloc_null_mr, [&](Context& context) {
    const sim::Region region{
        .kind = sim::KeyKind::null_region, .access = IBV_ACCESS_LOCAL_WRITE, .length = SIZE_MAX};
    return &context.make<Region>(context.use<Pd>(pd), region).shown().mr;
  });
}

void prefetch(sim::Process& process, uint32_t pd, ibv_advise_mr_advice advice, bool waits,
              const ibv_sge& sge) {
  const bool writing = advice == IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE;
  const sim::Access access{hw::Key(sge.lkey), sge.addr, sge.length,
                           writing ? uint32_t{IBV_ACCESS_LOCAL_WRITE} : 0, pd};
  const sim::KeyEntry* entry = process.keys().find(access.key);
  if (const sim::Denial denial = sim::check(entry, access); denial != sim::Denial::none) {
    sim::refuse(denial == sim::Denial::range ? EFAULT
                : denial == sim::Denial::key ? ENOENT
                                             : EPERM,
                sim::explain_denial(entry, access).text);
  }
  if (entry->kind != sim::KeyKind::on_demand_region) {
    sim::refuse(EINVAL, "lkey ", Hex{sge.lkey}, " names a region without IBV_ACCESS_ON_DEMAND");
  }
  if (advice == IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT) return;
  const auto address =
      reinterpret_cast<uint64_t>(sim::translate(process.fabric(), *entry, access).iov_base);
  if (!sim::os::is_accessible(address, sge.length, writing) && waits) {
    sim::refuse(EFAULT, "the ", sge.length, " bytes at ", Hex{address}, " are not all mapped");
  }
}

int advise_mr(ibv_pd* pd, ibv_advise_mr_advice advice, uint32_t flags, ibv_sge* sges,
              uint32_t count) {
  return perform(pd->context, Verb::ibv_advise_mr, [&](Context& context) {
    context.require(&sim::Capabilities::on_demand_paging, "on_demand_paging");
    const Use<Pd> domain = context.use<Pd>(pd);
    if (advice > IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT)
      sim::refuse(EOPNOTSUPP, "the advice is unknown");
    require_known(flags, IBV_ADVISE_MR_FLAG_FLUSH, "flags");
    if (sges == nullptr || count == 0) sim::refuse(EINVAL, "the list of ranges is empty");
    for (const ibv_sge& sge : std::span(sges, count))
      prefetch(*context.process(), domain->number(), advice, flags != 0, sge);
  });
}

}  // namespace

void add_region_verbs(abi::Ops& ops) {
  ops.reg_mr = reg_mr;
  ops.rereg_mr = rereg_mr;
  ops.dereg_mr = [](abi::verbs_mr* mr) { return destroy<Region, Verb::ibv_dereg_mr>(&mr->mr); };
  ops.alloc_null_mr = alloc_null_mr;
  ops.advise_mr = advise_mr;
}

}  // namespace sv::provider
