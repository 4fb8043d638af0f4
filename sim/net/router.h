// Takes one QP's requests to the QPs that their addresses name. On this machine that is through
// shared memory, and the response comes back at once; others are sent out on the wire.
#pragma once

#include "sim/faults/fault_point.h"
#include "sim/net/packet_log.h"
#include "sim/process/peer_access.h"

namespace sv::sim::net {

class Router {
 public:
  Router(Process& process, const Endpoint& sender)
      : process_(process), fabric_(process.fabric()), sender_(sender) {}

  const Endpoint& sender() const { return sender_; }
  void set_sender(const Endpoint& sender) { sender_ = sender; }

  std::optional<PortId> route(const hw::Path& path);
  // `reply` is new.
  void deliver(const ib::Packet& request, const Envelope& envelope, Reply& reply);
  // For a request that leaves the host, and for a response to one. Each says what stopped it.
  DropReason send_out(const ib::Packet& request, const Envelope& envelope);
  DropReason let_in(const ib::Packet& response, hw::Qpn peer, const Envelope& of_request);

  // The fault points of the QP that a request is bound for, run here on its behalf.
  struct PeerPoints {
    FaultPoint receives;
    FaultPoint packets_in;
    FaultPoint packets_out;
  };
  // Null if there is no such QP.
  PeerPoints* points_of(hw::Qpn peer);

  // Who has that number, or had it when last asked.
  const Endpoint& peer(hw::Qpn qpn);
  // Logs a request that goes nowhere. `culprit` names the rule, if one is to blame.
  void lose(const ib::Packet& request, const Envelope& envelope, DropReason why,
            std::string culprit = {});
  void blame(std::string culprit) { culprit_ = std::move(culprit); }
  // For the explanation of a loss: both ends, and the rule.
  std::string describe_loss(DropReason why, hw::Qpn destination);

 private:
  void deliver_to_group(const ib::Packet& request, const Envelope& envelope, Reply& reply);
  DropReason deliver_to(hw::Qpn qpn, std::optional<PortId> port, const ib::Packet& request,
                        const Envelope& envelope, Reply& reply);
  DropReason obstacle(const Endpoint& from, const Endpoint& to);
  DropReason admit(const QpContext& qp, std::optional<PortId> port, const ib::Packet& request,
                   const Envelope& envelope) const;
  DropReason deliver_observed(const PeerAccess& access, QpContext& qp, const ib::Packet& request,
                              const Envelope& envelope, Reply& reply);

  Process& process_;
  Fabric& fabric_;
  Endpoint sender_;
  std::optional<std::pair<hw::Path, PortId>> last_route_;
  uint32_t topology_version_ = 0;               // at which that was found
  std::map<uint64_t, PeerPoints> peer_points_;  // by process order and QP ordinal
  std::pair<uint64_t, PeerPoints*> last_points_{};
  Endpoint last_peer_;
  std::optional<IpAddress> remote_;  // where the latest request went, if that was over the wire
  std::string culprit_;              // of the latest loss that a rule caused
};

}  // namespace sv::sim::net
