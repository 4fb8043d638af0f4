// Stands in for the kernels of peers, which would go on while a process is stopped or after it has
// ended. It alone looks at who listens, who lives and who reads their messages.
#pragma once

#include "sim/cm/registry.h"
#include "sim/cm/surroundings.h"
#include "sim/cm/transit.h"

namespace sv::sim::cm {

class RemoteHosts final : public Network {
 public:
  RemoteHosts(Registry& ids, const PortTable& ports, Transit& transit)
      : ids_(ids), ports_(ports), transit_(transit) {}

  void send(Id& id, const Message& message) override;
  void answer(const Message& message) override { transit_.send(message); }

  // For an id whose deadline has passed. True if it has a new one, and the protocol is not to know.
  bool puts_off_timeout(Id& id);

  void watch(ProcessId peer);
  // The peers that have ended since the last call.
  std::vector<ProcessId> take_dead();
  // Sends what the kernel of a dead peer would have, on closing its ids.
  void mourn(ProcessId peer);

 private:
  uint32_t host_of(const Id& id) const {
    return ids_.fabric().host_of(id.route.remote.port.device);
  }
  bool expects_listener(const Id& id) const;
  bool is_connected_to(const Endpoint& place) const;
  bool find_listener(Id& id);

  Registry& ids_;
  const PortTable& ports_;
  Transit& transit_;
  std::set<uint32_t> watched_;  // ProcessIds
};

}  // namespace sv::sim::cm
