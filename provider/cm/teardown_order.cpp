#include "provider/cm/teardown_order.h"

#include <rdma/rdma_cma.h>

#include "provider/checks/finding.h"
#include "sim/cm/faults.h"
#include "sim/os/mappings.h"
#include "sim/os/text.h"

namespace sv::provider::cm {

// A QP that the program made by itself is not the id's, and may outlive it.
void check_destroying(sim::Process& process, const sim::cm::Id& id) {
  if (!process.fabric().records(sim::Recording::checks)) return;
  const sim::QpContext* const qp = sim::cm::own_qp(process.fabric(), process.id(), id.self.qpn);
  // librdmacm's uid is the address of its rdma_cm_id.
  if (qp == nullptr || qp->ordinal != id.self.identity.qp || id.uid % alignof(rdma_cm_id) != 0 ||
      !sim::os::is_accessible(id.uid, sizeof(rdma_cm_id), false) ||
      reinterpret_cast<const rdma_cm_id*>(id.uid)->qp == nullptr) {
    return;
  }
  report_here(process, sim::Check::cm_destroy_order, qp->ordinal,
              sim::concat("an id is destroyed before its QP, QP ", qp->ordinal));
}

void check_closing(sim::Process& process, const sim::cm::Channel& channel) {
  if (!process.fabric().records(sim::Recording::checks)) return;
  // The id of a request that has not been read is not yet the program's.
  const size_t count = channel.handles.size() -
                       std::ranges::count(channel.events, sim::cm::EventType::connect_request,
                                          &sim::cm::IdEvent::type);
  if (count == 0) return;
  report_here(process, sim::Check::cm_destroy_order, 0,
              sim::concat("an event channel is closed with ", sim::counted(count, "id"),
                          " on it, which can now be neither used nor destroyed"));
}

}  // namespace sv::provider::cm
