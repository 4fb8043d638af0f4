// A requester's link to its responder. With no packet rule in reach it hands whole messages to the
// wire; otherwise packets travel in two lanes, where rules drop, delay, repeat, reorder and damage
// them.
#pragma once

#include <list>

#include "sim/transport/wire.h"

namespace sv::sim {

class Link {
 public:
  Link(Process& process, QpContext& qp) : process_(process), qp_(qp), wire_(process, qp) {}

  // What the rules on packets, and if asked those on receives, could do to one sort of message.
  struct Reach {
    uint64_t key = UINT64_MAX;  // the destination, if it exists
    uint32_t version = 0;
    Hull hull;
  };
  Reach reach_of(hw::Opcode opcode, bool signaled, hw::Qpn destination, bool with_receives);

  // Whether this message must go by send(), one packet at a time.
  bool needs_packets(const Request& request) {
    return is_busy() || (process_.rules().watches(Point::packet) && is_in_reach(request));
  }
  Response exchange(const Request& request) { return wire_.deliver(request); }

  // The payload is copied. False if it could not be read.
  bool send(const Request& request);
  // Delivers what is due, and gives the next response or loss. Its payload lasts until the next
  // call.
  std::optional<Response> receive();

  bool is_busy() const { return !outward_.is_empty() || !homeward_.is_empty(); }
  bool has_news() const { return loss_ || is_busy(); }
  bool is_full() const { return outward_.queue.size() >= kLanePackets; }
  // The responder has put the first packet off, which is not the silence that a timeout is for.
  bool is_stalled() const { return stalled_since_.has_value(); }
  // For a requester that has sent all it can. Only now does an overtaken packet's wait begin, or
  // a sender that lost its core between two packets would undo the reordering.
  Time begin_waiting(Time now) {
    return std::min(outward_.begin_waiting(now), homeward_.begin_waiting(now));
  }
  void clear();

 private:
  static constexpr size_t kLanePackets = 4096;

  struct Packet {
    Time due{};
    Request request{};  // in the homeward lane, the one answered
    Response response;
    std::vector<std::byte> bytes;
    Firing refusal;
  };

  struct Lane {
    std::list<Packet> queue;
    std::optional<Packet> overtaken;  // waits for the next packet, or for its time

    bool is_empty() const { return queue.empty() && !overtaken; }
    Time begin_waiting(Time now);
    void push(Packet packet);
    Packet* front_if_due(Time now);
  };

  bool is_in_reach(const Request& request);
  void enter(Lane& lane, Packet packet, PacketKind kind);
  void corrupt(Packet& packet) const;
  void lose(const Packet& packet, bool is_outward);
  void deliver(Packet& packet, Time now);
  void answer(const Request& request, const Response& response, std::span<const std::byte> read);
  void make_points();

  Process& process_;
  QpContext& qp_;
  Wire wire_;
  std::optional<FaultPoint> packets_out_;
  std::optional<FaultPoint> packets_in_;
  std::vector<Reach> reaches_;  // by opcode and signaled bit
  Lane outward_;
  Lane homeward_;
  Packet received_;
  std::optional<DropReason> loss_;
  std::optional<Time> stalled_since_;
};

// How long a request that finds the responder busy pauses, and for how long it keeps trying.
inline constexpr Duration kBusyPause = std::chrono::microseconds(100);
inline constexpr Duration kBusyLimit = std::chrono::seconds(1);

}  // namespace sv::sim
