// The connection protocol, as Linux's cm.c runs it: what a program asks for is in connections.cpp,
// and what peers and timers bring about is in reactions.cpp.
//
// iWARP uses the same exchange, in place of TCP's and MPA's. It differs as iwcm.c does: see
// Id::is_stream.
#pragma once

#include <map>

#include "sim/cm/registry.h"
#include "sim/cm/surroundings.h"

namespace sv::sim::cm {

class Connections {
 public:
  Connections(Registry& ids, Network& network, StreamQps& streams)
      : ids_(ids), network_(network), streams_(streams) {}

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
  // On iWARP: the id's QP has failed, been reset or been destroyed.
  void lose_qp(Id& id);

 private:
  using QpName = std::tuple<uint64_t, uint32_t, uint32_t>;  // its holder, number and ordinal

  Message message_of(const Id& id, Kind kind, int32_t status = 0) const;
  void name_self(Id& id, hw::Qpn qpn);
  void enter(Id& id, State state);
  void send(Id& id, const Message& message) { network_.send(id, message); }
  void send_until_answered(Id& id, const Message& message);
  void resend(Id& id);
  void hang_up(Id& id);
  void check_reuse(const Id& id, std::string_view call);
  void track_time_wait(const Id& id, State next);
  void finish_establishing(Id& id);
  void report_disconnect(Id& id);

  Id* listener_for(const Endpoint& destination) const;
  Id* addressee_of(const Message& message) const;
  static QpName qp_name_of(const End& end);
  bool is_stale(const Message& message);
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
  Network& network_;
  StreamQps& streams_;
  std::multimap<uint16_t, Id*> listeners_;                 // by port
  std::map<std::pair<uint32_t, uint64_t>, Id*> requests_;  // passive ids, by their peer's End
  std::map<QpName, Id*> remote_qps_;                       // until the time-wait begins
  std::map<uint32_t, Time>
      reusable_at_;  // under --check, by the ordinal of a QP that was connected
};

inline constexpr uint32_t kMaxBacklog = 1024;

}  // namespace sv::sim::cm
