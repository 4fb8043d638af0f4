// A QP's link to the network. With no packet rule in reach it hands whole trains to the router, and
// the response comes at once. Otherwise packets travel in two lanes, where rules drop, delay,
// repeat, reorder and damage them, and responses come later. So they do from the wire.
#pragma once

#include "sim/net/lane.h"
#include "sim/net/router.h"

namespace sv::sim::net {

class Link {
 public:
  explicit Link(Process& process) : process_(process), router_(process, {}) {}
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  ~Link() { detach(); }

  Router& router() { return router_; }

  // What the rules on packets, and if asked those on receives, could do to one sort of message.
  struct Reach {
    uint64_t key = UINT64_MAX;  // the destination, if it exists
    uint32_t version = 0;
    Hull hull;
  };
  Reach reach_of(hw::Opcode opcode, bool signaled, hw::Qpn destination, bool with_receives);

  // Whether this message must go by send(), one packet at a time.
  bool needs_packets(hw::Qpn destination, const Envelope& envelope) {
    return (is_busy() && (envelope.execution != Execution::after_completion || !is_landing())) ||
           envelope.leaves_host || watches(destination, envelope);
  }
  // The payload is copied. False if it could not be read.
  bool send(const ib::Packet& request, const Envelope& envelope);
  // For a WRITE that its responder has accepted and its sender completed: the bytes follow, past
  // all rules. Whatever is sent after them hurries them along.
  bool has_room_to_land(uint32_t packets) const { return outward_.queue.size() + packets <= 256; }
  void land_later(const ib::Packet& write, const Envelope& envelope);
  void take_from_wire(const ib::Packet& response, hw::Qpn peer, const Envelope& of_request);
  // Delivers what is due, and gives the next response or loss. Its payload lasts until the next
  // call.
  std::optional<Reply> receive();

  bool is_busy() const { return !outward_.is_empty() || !homeward_.is_empty(); }
  bool has_news() const { return loss_ || is_busy(); }
  bool is_full() const { return outward_.queue.size() >= Lane::kPackets; }
  // The responder has put the first packet off, which is not the silence that a timeout is for.
  bool is_stalled() const { return stalled_since_.has_value(); }

  // For a requester that has sent all it can. Gives the time at which to call receive(). The
  // switch gets a copy of each request that is still on its way, in case nobody does.
  Time begin_waiting(Time now);
  // The QP has stopped. Its requests travel on without it, and their responses are lost.
  void detach();

 private:
  bool is_landing() const {
    return homeward_.is_empty() && !outward_.overtaken && !outward_.queue.empty() &&
           outward_.queue.back().envelope.execution == Execution::resume;
  }
  bool watches(hw::Qpn destination, const Envelope& envelope) {
    return process_.rules().watches(Point::packet) && is_in_reach(destination, envelope);
  }
  void send_out(const ib::Packet& request, const Envelope& envelope);
  bool is_in_reach(hw::Qpn destination, const Envelope& envelope);
  void enter(InFlight packet, hw::Qpn peer);
  void lose(InFlight& packet, hw::Qpn peer, const Rule& rule);
  void deliver(InFlight& packet, Time now);
  void answer(const InFlight& request, const Reply& reply);
  void make_points();

  Process& process_;
  Router router_;
  std::optional<FaultPoint> packets_out_;
  std::optional<FaultPoint> packets_in_;
  std::vector<Reach> reaches_;  // by opcode and signaled bit
  Lane outward_;
  Lane homeward_;
  InFlight received_;
  iovec received_payload_{};
  std::optional<DropReason> loss_;
  std::optional<Time> stalled_since_;
};

}  // namespace sv::sim::net
