// librdmacm makes rdma_destroy_id and rdma_migrate_id wait until each event that the id has had is
// acknowledged. That happens after our part of the call, so we say beforehand why it will hang.
#pragma once

#include <map>
#include <optional>

#include "sim/cm/id.h"
#include "sim/process/process.h"

namespace sv::provider::cm {

// The events that one channel has delivered. Use it during a Manager::Turn.
class Deliveries {
 public:
  struct Delivery {
    sim::cm::EventType type{};
    sim::Frame site;
  };

  // Some that were not acknowledged when their id left the channel.
  struct Debt {
    uint64_t uid;
    uint32_t handle;
    uint32_t delivered;
    Delivery oldest;
  };

  // Before the event is taken from the channel.
  void add(sim::Fabric& fabric, const sim::cm::IdEvent& event);
  std::optional<Debt> close(const sim::cm::Id& id);

 private:
  std::map<uint32_t, Delivery> oldest_;  // by handle: the first since the id last owed nothing
};

// Gives another thread time to acknowledge them first.
void explain_wait(sim::Process& process, sim::Verb verb, const Deliveries::Debt& debt);

}  // namespace sv::provider::cm
