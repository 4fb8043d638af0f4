// Takes requests that have come over the wire to their QPs' responders, and sends the responses.
#pragma once

#include "sim/net/lane.h"
#include "sim/net/router.h"
#include "sim/wire/egress.h"

namespace sv::sim::wire {

// Not thread-safe.
class RemoteRequests {
 public:
  // `go_on` is called now and then during a long response.
  RemoteRequests(Process& process, Egress& egress, std::function<void()> go_on)
      : process_(process), egress_(egress), go_on_(std::move(go_on)), router_(process, {}) {}

  // Rules count and hold packets in the process that applies them, so only one may while this
  // holds.
  bool has_rules() const {
    return process_.rules().watches(Point::packet) || process_.rules().watches(Point::recv);
  }

  // Responses report it to their requesters.
  void set_congested(bool is_congested) { is_congested_ = is_congested; }

  // `qp` is only read. `request` may be a train.
  void take(const ib::Packet& request, const ib::Flow& flow, const QpContext& qp);

  // Lets go of what rules have held back and is due. Gives the time at which to call it again.
  Time release();

 private:
  struct Lanes {
    net::Lane requests;
    net::Lane responses;
  };

  net::Envelope envelope_of(const ib::Packet& request, const ib::Flow& flow,
                            const QpContext& qp) const;
  void enter(net::InFlight packet, hw::Qpn qpn);
  Time release_responses(net::Lane& lane, Time now);
  net::Reply deliver(const ib::Packet& request, net::Envelope envelope);
  void read_in_parts(ib::Packet request, net::Envelope envelope);
  void answer(const ib::Packet& response, hw::Qpn from, const net::Envelope& envelope);
  void send(const ib::Packet& response, const net::Envelope& envelope);

  Process& process_;
  Egress& egress_;
  const std::function<void()> go_on_;
  net::Router router_;
  std::map<uint32_t, Lanes> lanes_;  // by QP number
  ib::Bytes fetched_ = ib::Bytes(64 << 10);
  bool is_congested_ = false;
};

}  // namespace sv::sim::wire
