#include "sim/wire/remote_requests.h"

#include "sim/fabric/wire.h"
#include "sim/net/packet_rules.h"

namespace sv::sim::wire {
namespace {

constexpr int kTries = 100;

uint8_t gid_index_of(const Fabric& fabric, const IpAddress& ip) {
  const auto& gids = fabric.port(kWirePort).gids;
  const auto is_it = [&](const GidEntry& entry) {
    return entry.type != GidType::none && as_ip(entry.gid) == ip;
  };
  return static_cast<uint8_t>(std::ranges::find_if(gids, is_it) - gids.begin());
}

// As far as one packet shows it.
uint32_t message_length_of(const ib::Packet& request, const QpContext& qp) {
  if (info(request.opcode()).transfer == Transfer::send) return request.length;
  return (request.has(ib::kFirst) ? request.reth : qp.responder.state.reth).length;
}

}  // namespace

// The sender's side of it is our own port's, which is as good for all that is asked of it.
net::Envelope RemoteRequests::envelope_of(const ib::Packet& request, const ib::Flow& flow,
                                          const QpContext& qp) const {
  return {.path = {.gid = as_gid(flow.destination),
                   .port = kWirePort.number,
                   .source_gid_index = gid_index_of(process_.fabric(), flow.destination),
                   .hop_limit = flow.hop_limit,
                   .traffic_class = flow.traffic_class,
                   .global = true},
          .source_port = kWirePort,
          .source = qp.type == IBV_QPT_UD ? request.deth.source : qp.peer,
          .remote_source = flow.source,
          .opcode = request.opcode(),
          .message_length = message_length_of(request, qp)};
}

void RemoteRequests::take(const ib::Packet& request, const ib::Flow& flow, const QpContext& qp) {
  const net::Envelope envelope = envelope_of(request, flow, qp);
  if (has_rules() || !lanes_.empty()) [[unlikely]] {
    for (uint32_t index = 0; index < request.count; ++index) {
      Pieces payload;
      enter(net::copy_of(ib::packet_of(request, index, payload), envelope), qp.qpn);
      release();
    }
    return;
  }
  // One that stays busy is lost.
  for (int tries = 0; tries < kTries && deliver(request, envelope).busy; ++tries) os::yield();
}

// `qpn` is that of our end.
void RemoteRequests::enter(net::InFlight packet, hw::Qpn qpn) {
  const bool is_response = packet.packet.has(ib::kResponse);
  if (net::Router::PeerPoints* points = router_.points_of(qpn))
    apply_rules(process_, is_response ? points->packets_out : points->packets_in, qpn, kWirePort,
                packet);
  if (packet.lost_to) {
    const net::Endpoint remote{.qpn = packet.envelope.source};
    return log_drop(process_.fabric(), is_response ? router_.peer(qpn) : remote,
                    packet.packet.bth.psn, DropReason::injected);
  }
  Lanes& lanes = lanes_[qpn.value()];
  (is_response ? lanes.responses : lanes.requests).push(std::move(packet));
  if (is_response) release_responses(lanes.responses, process_.fabric().now());
}

Time RemoteRequests::release() {
  if (lanes_.empty()) return kNever;
  const Time now = process_.fabric().now();
  Time next = kNever;
  for (auto& [qpn, lanes] : lanes_) {
    while (net::InFlight* request = lanes.requests.front_if_due(now)) {
      iovec payload{};
      if (const net::Reply reply = deliver(request->with_payload(payload), request->envelope);
          reply.busy) {
        request->due = now + std::max(reply.pause, net::kBusyPause);
      } else {
        lanes.requests.queue.pop_front();
      }
    }
    next = std::min(
        {next, lanes.requests.begin_waiting(now), release_responses(lanes.responses, now)});
  }
  std::erase_if(lanes_, [](const auto& entry) {
    return entry.second.requests.is_empty() && entry.second.responses.is_empty();
  });
  return next;
}

Time RemoteRequests::release_responses(net::Lane& lane, Time now) {
  for (; net::InFlight* response = lane.front_if_due(now); lane.queue.pop_front()) {
    iovec payload{};
    send(response->with_payload(payload), response->envelope);
  }
  return lane.begin_waiting(now);
}

net::Reply RemoteRequests::deliver(const ib::Packet& request, net::Envelope envelope) {
  const uint32_t wanted =
      request.bth.operation == ib::Operation::read_request ? request.reth.length : 0;
  // A long READ is checked and takes its PSNs first, with nothing fetched.
  const bool is_long = wanted > fetched_.size();
  const iovec landing = piece(is_long ? nullptr : fetched_.data(), wanted);
  envelope.landing = {&landing, 1};
  router_.set_sender({.qpn = envelope.source});
  net::Reply reply;
  router_.deliver(request, envelope, reply);
  if (reply.response && is_long && reply.response->has(ib::kPayload)) {
    read_in_parts(request, envelope);
  } else if (reply.response) {
    answer(*reply.response, request.bth.destination, envelope);
  }
  return reply;
}

void RemoteRequests::read_in_parts(ib::Packet request, net::Envelope envelope) {
  const ib::Reth whole = request.reth;
  envelope.execution = net::Execution::resume;
  for (uint64_t done = 0; done < whole.length; done += request.reth.length) {
    request.reth = {
        whole.address + done, whole.key,
        static_cast<uint32_t>(std::min<uint64_t>(whole.length - done, fetched_.size()))};
    const iovec landing = piece(fetched_.data(), request.reth.length);
    envelope.landing = {&landing, 1};
    net::Reply reply;
    router_.deliver(request, envelope, reply);
    if (!reply.response) return;
    ib::Packet& part = *reply.response;
    const bool has_failed = !part.has(ib::kPayload);
    if (!has_failed) {
      part.bth.operation = ib::operation_of_part(part.bth.operation, done == 0,
                                                 done + request.reth.length == whole.length);
    }
    answer(part, request.bth.destination, envelope);
    if (has_failed) return;
    go_on_();
    request.bth.psn = request.bth.psn + part.count;
  }
}

void RemoteRequests::answer(const ib::Packet& response, hw::Qpn from,
                            const net::Envelope& envelope) {
  for (uint32_t index = 0; index < response.count; ++index) {
    Pieces payload;
    ib::Packet packet = ib::packet_of(response, index, payload);
    packet.bth.congested = is_congested_;
    lanes_.empty() ? send(packet, envelope) : enter(net::copy_of(packet, envelope), from);
  }
}

void RemoteRequests::send(const ib::Packet& response, const net::Envelope& envelope) {
  egress_.add(response, {as_ip(envelope.path.gid), envelope.remote_source.value_or(IpAddress{}),
                         ib::kRocePort, envelope.path.traffic_class});
}

}  // namespace sv::sim::wire
