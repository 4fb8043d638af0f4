#include "provider/cm/acknowledgements.h"

#include <pthread.h>
#include <rdma/rdma_cma.h>

#include "provider/checks/finding.h"
#include "sim/log/stack.h"
#include "sim/os/mappings.h"
#include "sim/os/system.h"
#include "sim/os/text.h"

namespace sv::provider::cm {
namespace {

// The start of librdmacm's cma_id_private (cma.c), whose address it gives as an id's uid.
struct PrivateId {
  rdma_cm_id shown;
  std::array<void*, 3> device_and_request;
  int events_completed;
  std::array<int, 2> error_and_sync;
  pthread_cond_t changed;
  pthread_mutex_t mutex;
  uint32_t handle;
};

// None, too, if the uid is another library's.
uint32_t unacknowledged(uint64_t uid, uint32_t handle, uint32_t delivered) {
  if (delivered == 0 || uid % alignof(PrivateId) != 0 ||
      !sim::os::is_accessible(uid, sizeof(PrivateId), false)) {
    return 0;
  }
  auto& id = *reinterpret_cast<PrivateId*>(uid);
  if (id.handle != handle) return 0;
  // A synchronous id holds its last event, which the library acknowledges by itself.
  const uint32_t settled =
      std::atomic_ref(id.events_completed).load() + (id.shown.event != nullptr ? 1 : 0);
  return delivered - std::min(delivered, settled);
}

}  // namespace

void Deliveries::add(sim::Fabric& fabric, const sim::cm::IdEvent& event) {
  const sim::cm::Id& id = *event.id;
  if (unacknowledged(id.uid, id.handle, id.events_reported) != 0) return;
  oldest_[id.handle] = {event.type, fabric.records(sim::Recording::checks)
                                        ? sim::calling_site_and_callers(fabric)
                                        : sim::Frame{}};
}

std::optional<Deliveries::Debt> Deliveries::close(const sim::cm::Id& id) {
  const auto oldest = oldest_.extract(id.handle);
  if (oldest.empty() || unacknowledged(id.uid, id.handle, id.events_reported) == 0) return {};
  return Debt{id.uid, id.handle, id.events_reported, oldest.mapped()};
}

void explain_wait(sim::Process& process, sim::Verb verb, const Deliveries::Debt& debt) {
  const auto owed = [&] { return unacknowledged(debt.uid, debt.handle, debt.delivered); };
  const auto doubt_ends = sim::os::monotonic_time() + benefit_of_doubt();
  while (owed() != 0 && sim::os::monotonic_time() < doubt_ends) {
    sim::os::sleep_for(std::chrono::microseconds(100));
  }
  const uint32_t count = owed();
  if (count == 0) return;
  const bool checks = process.fabric().records(sim::Recording::checks);
  sim::note(
      process.fabric(),
      {.kind = checks ? sim::NoteKind::finding : sim::NoteKind::hint,
       .owner = process.id(),
       .with_stack = true,
       .check = sim::Check::events_unacknowledged,
       .related = {sim::Related{std::string_view("the event was taken at"), debt.oldest.site}}},
      sim::concat(sim::name_in(sim::kVerbNames, verb), " waits: the id's ",
                  name_of(debt.oldest.type), " event",
                  count > 1 ? sim::concat(" and ", count - 1, " more") : "",
                  count > 1 ? " were" : " was", " never passed to rdma_ack_cm_event"));
}

}  // namespace sv::provider::cm
