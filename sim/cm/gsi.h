// The general services QP of a port that has a wire. It runs in the port's owner, and stands for
// every remote end: to the processes of this host it speaks in Messages, and to others in MADs.
//
// The protocol, with its retries, is theirs. This only knows enough of each connection to name it
// on both sides, and to end it as the kernel would when its process dies.
#pragma once

#include <map>

#include "sim/cm/port_table.h"
#include "sim/cm/transit.h"
#include "sim/wire/receiver.h"

namespace sv::sim::cm {

// Not thread-safe.
class Gsi {
 public:
  Gsi(Process& process, wire::Port& port);

  // Passes on all that has come from either side and is due. Gives the time at which more will be.
  Time work(Time now);
  void receive(const wire::ReceivedMad& received);
  // Ends the connections of the dead, and forgets those that have long been silent.
  void tidy();

 private:
  struct Connection {
    End local;   // its id is 0 until a listener's program has answered
    End remote;  // its id is our communication ID
    uint32_t remote_id = 0;
    ib::Flow flow;  // outward
    uint64_t transaction = 0;
    uint64_t service_id = 0;
    bool is_passive = false;
    bool ends_when_established = false;  // see Message::then_disconnect
    Kind last{};                         // of REQ, REP, RTU and DREQ, the last to pass
    bool last_was_ours = false;
    Time heard_at{};
  };

  Connection* open(const ib::Flow& flow, bool is_passive);
  Connection* find(const ib::CmMad& mad, const ib::Flow& flow);
  Connection* find(const Message& message);
  void take_request(Connection& connection, const ib::CmMad& mad, const Message& request);
  void pass_out(Message message);
  void advance(Connection& connection, Kind kind, bool is_ours);
  void close(const Connection& connection);
  void send(const Connection& connection, const Message& message);
  void send(const ib::Mad& mad, const ib::Flow& flow, hw::Qpn destination = ib::kGsiQpn);

  Process& process_;
  Fabric& fabric_;
  PortTable ports_;
  Transit transit_;
  wire::Egress egress_;
  hw::Psn psn_;
  std::map<uint32_t, Connection> connections_;                  // by our communication ID
  std::map<std::pair<uint32_t, uint64_t>, uint32_t> active_;    // by the local End
  std::map<std::pair<IpAddress, uint32_t>, uint32_t> passive_;  // by the peer and its ID
};

}  // namespace sv::sim::cm
