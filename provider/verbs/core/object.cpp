#include "provider/verbs/core/object.h"

#include <pthread.h>

#include <map>

#include "provider/verbs/core/context.h"
#include "sim/log/stack.h"
#include "sim/os/error.h"

namespace sv::provider {
namespace {

struct LimitOf {
  uint32_t sim::Limits::*limit;
  std::string_view what;
};

// Indexed by sim::Resource.
constexpr std::array<LimitOf, sim::kResourceCount> kLimits{{
    {&sim::Limits::max_pd, "protection domains (max_pd)"},
    {&sim::Limits::max_mr, "regions (max_mr)"},
    {&sim::Limits::max_mw, "windows (max_mw)"},
    {&sim::Limits::max_ah, "address handles (max_ah)"},
    {&sim::Limits::max_cq, "CQs (max_cq)"},
    {&sim::Limits::max_qp, "QPs (max_qp)"},
    {&sim::Limits::max_srq, "SRQs (max_srq)"},
    {&sim::Limits::max_dm_size, "bytes of device memory (max_dm_size)"},
}};

uint32_t next_handle() {
  static std::atomic<uint32_t> last;
  return ++last;
}

}  // namespace

std::mutex& table_mutex() {
  static auto* const mutex = [] {
    const auto unlock = [] { table_mutex().unlock(); };
    pthread_atfork([] { table_mutex().lock(); }, unlock, unlock);
    return new std::mutex;
  }();
  return *mutex;
}

std::string list_by_kind(std::span<const std::string_view> kinds) {
  std::map<std::string_view, uint32_t> counts;
  for (const std::string_view kind : kinds) ++counts[kind];
  std::string list;
  size_t left = counts.size();
  for (const auto& [kind, count] : counts) {
    --left;
    list += sim::concat(sim::counted(count, kind), left > 1 ? ", " : left == 1 ? " and " : "");
  }
  return list;
}

Quota::Quota(sim::Process& process, uint32_t device, sim::Resource resource, uint32_t amount)
    : used_(
          process.record().usage[process.fabric().slot_of(device)][static_cast<size_t>(resource)]),
      amount_(amount) {
  const sim::Fabric& fabric = process.fabric();
  const auto index = static_cast<size_t>(resource);
  // Counted first, so that two who race for the last one do not both get it.
  used_ += amount;
  uint64_t total = 0;
  fabric.for_each_process([&](sim::ProcessId id) {
    const sim::ProcessRecord& other = fabric.process(id);
    if (fabric.is_alive(id) && other.host == fabric.host_of(device))
      total += other.usage[fabric.slot_of(device)][index];
  });
  const uint32_t limit = fabric.device(device).limits.*kLimits[index].limit;
  if (total <= limit) return;
  used_ -= amount;
  sim::refuse(ENOMEM, "the device has room for ", limit, " ", kLimits[index].what, ", and ",
              total - amount, " are in use");
}

Object::Object(Context& context, std::optional<sim::Resource> counted_as, uint32_t amount)
    : context_(context), process_(context.process()), handle_(next_handle()) {
  if (counted_as) quota_.emplace(*process_, context.device(), *counted_as, amount);
  if (fabric().records(sim::Recording::checks)) {
    provenance.made_at = sim::calling_site_and_callers(fabric());
  }
}

void Object::refuse_inherited() const {
  sim::refuse(EINVAL, "the ", kind(),
              " was made before a fork, and is the parent's: make another in the child");
}

}  // namespace sv::provider
