// Carries a request to its responder and brings the response back, at once and without faults of
// its own. It is here that both ends must share a machine.
#pragma once

#include <map>

#include "sim/faults/fault_point.h"
#include "sim/process/process.h"
#include "sim/transport/packets.h"

namespace sv::sim {

class PeerAccess;

class Wire {
 public:
  Wire(Process& process, QpContext& sender)
      : process_(process), fabric_(process.fabric()), sender_(sender) {}

  Response deliver(const Request& request);

  // The fault points of the QP that a request is bound for, run here on its behalf.
  struct PeerPoints {
    FaultPoint receives;
    FaultPoint packets_in;
    FaultPoint packets_out;
  };
  // Null if there is no such QP.
  PeerPoints* points_of(hw::Qpn peer);

 private:
  std::optional<PortId> route(const hw::Path& path);
  Response deliver_to(const Request& request, hw::Qpn qpn, std::optional<PortId> port);
  Response deliver_to_group(const Request& request);
  DropReason admit(const Request& request, const QpContext& qp, std::optional<PortId> port) const;
  Response deliver_observed(const PeerAccess& visit, QpContext& qp, const Request& request);
  Response lose(const Request& request, DropReason why);

  Process& process_;
  Fabric& fabric_;
  QpContext& sender_;
  std::optional<std::pair<hw::Path, PortId>> last_route_;
  std::map<uint64_t, PeerPoints> peer_points_;  // by process order and QP ordinal
  std::pair<uint64_t, PeerPoints*> last_points_{};
};

}  // namespace sv::sim
