// The connection protocol, as Linux's cm.c runs it: what a program asks for is in connections.cpp,
// and what peers and timers bring about is in reactions.cpp.
#pragma once

#include <map>

#include "sim/cm/registry.h"
#include "sim/cm/wire.h"

namespace sv::sim::cm {

class Connections {
 public:
  Connections(Registry& ids, PortTable& ports, Wire& wire)
      : ids_(ids), ports_(ports), wire_(wire) {}

  // The program's calls. Refusals are thrown.
  void listen(Id& id, uint32_t backlog);
  void connect(Id& id, const Parameters& parameters);
  void accept(Id& id, const Parameters& parameters, uint64_t uid);
  void establish(Id& id);
  void reject(Id& id, const Parameters& parameters, RejectReason reason);
  void disconnect(Id& id);
  void notify(Id& id, ibv_event_type event);

  // The id is going: tells its peer, and expects no answer.
  void abandon(Id& id);
  // Both ends get DISCONNECTED.
  void sever(Id& id);

  void receive(const Message& message);
  void expire(Id& id);

  // The peers that have ended since the last call.
  std::vector<ProcessId> take_dead_peers();
  // Sends what the kernel of a dead peer would have, on closing its ids.
  void mourn(ProcessId peer);

 private:
  Message message_of(const Id& id, Kind kind, int32_t status = 0) const;
  void name_self(Id& id, hw::Qpn qpn);
  void enter(Id& id, State state);
  void send(Id& id, const Message& message);
  void send_until_answered(Id& id, const Message& message);
  void resend(Id& id);
  bool expects_listener(const Id& id) const;
  bool is_connected_to(const Endpoint& place) const;
  void finish_establishing(Id& id);
  void report_disconnect(Id& id);

  Id* listener_for(const Endpoint& destination) const;
  Id* addressee_of(const Message& message) const;
  void on_request(const Message& request);
  void open_for(Id& listener, const Message& request);
  void on_reply(Id& id, const Message& reply);
  void on_lookup_reply(Id& id, const Message& reply);
  void on_reject(Id& id, const Message& message);
  void on_disconnect_request(Id& id, const Message& message);
  void on_failure(Id& id, const Message& message);
  void on_peer_gone(Id& id, Message message);
  void give_up(Id& id);

  Registry& ids_;
  PortTable& ports_;
  Wire& wire_;
  std::multimap<uint16_t, Id*> listeners_;                 // by port
  std::map<std::pair<uint32_t, uint64_t>, Id*> requests_;  // passive ids, by their peer's End
  std::set<uint32_t> peers_;                               // ProcessIds to watch
};

// The timeouts of Linux's rdma_cm, before time_scale.
inline constexpr Duration kResponseTimeout = std::chrono::milliseconds(4096);
inline constexpr Duration kProgramTimeout = std::chrono::milliseconds(65536);  // after an MRA
inline constexpr uint32_t kRetries = 15;

inline constexpr uint32_t kMaxBacklog = 1024;

}  // namespace sv::sim::cm
