#include "sim/net/packet_log.h"

#include "sim/log/event_log.h"

namespace sv::sim::net {
namespace {

using ib::Operation;

Event event_from(EventKind kind, const Endpoint& from, hw::Psn psn) {
  return {.kind = kind,
          .qp_type = from.identity.qp_type,
          .subject = {from.identity.process, from.identity.qp},
          .qpn = from.qpn,
          .port = from.identity.port,
          .psn = psn};
}

Event event_of(EventKind kind, const Endpoint& from, const Endpoint& to, const ib::Packet& packet,
               const Envelope& envelope) {
  Event event = event_from(kind, from, packet.bth.psn);
  event.opcode = envelope.opcode;
  event.wr_id = envelope.wr_id;
  event.peer = {to.identity.process, to.identity.qp};
  event.peer_qpn = to.qpn;
  event.peer_port = to.identity.port;
  event.first = packet.has(ib::kFirst);
  event.last = packet.has(ib::kLast);
  event.mtu = static_cast<uint16_t>(packet.mtu);
  event.packets = packet.count;
  event.length = packet.length;
  // Memory that is paged on demand may not be there to read.
  if (!envelope.careful) gather(packet.payload, event.payload);
  return event;
}

constexpr int kFirstNak = static_cast<int>(ResponseKind::rnr_nak);

ResponseKind response_kind_of(const ib::Packet& response) {
  if (response.has(ib::kPayload)) return ResponseKind::read_data;
  if (response.has(ib::kAtomicAckEth)) return ResponseKind::atomic_result;
  const int syndrome = static_cast<int>(response.aeth.syndrome);
  return syndrome == 0 ? ResponseKind::ack : static_cast<ResponseKind>(kFirstNak + syndrome - 1);
}

}  // namespace

void log_request(Fabric& fabric, const Endpoint& from, const Endpoint& to,
                 const ib::Packet& request, const Envelope& envelope) {
  if (!fabric.records(Recording::events)) return;
  Event event = event_of(EventKind::request, from, to, request, envelope);
  event.signaled = envelope.signaled;
  event.solicited = request.bth.solicited;
  event.offset = envelope.message_length;
  event.count = request.xrc_srq;
  event.key = request.bth.service == ib::Service::ud ? request.deth.qkey : request.reth.key.value();
  event.immediate = request.immediate;
  event.address = request.reth.address;
  if (!request.has(ib::kPayload)) {
    event.length = request.reth.length;
    event.packets = hw::packets_for(event.length, request.mtu);
    std::memcpy(event.payload.data(), &request.atomic, sizeof request.atomic);
  }
  append_event(fabric, event);
}

void log_response(Fabric& fabric, const Endpoint& from, const Endpoint& to,
                  const ib::Packet& response, const Envelope& of_request) {
  if (!fabric.records(Recording::events)) return;
  Event event = event_of(EventKind::response, from, to, response, of_request);
  event.code = static_cast<uint8_t>(response_kind_of(response));
  event.status = response.aeth.rnr_timer;
  event.count = response.aeth.msn;
  if (response.has(ib::kAtomicAckEth))
    std::memcpy(event.payload.data(), &response.original, sizeof response.original);
  append_event(fabric, event);
}

void log_drop(Fabric& fabric, const Endpoint& from, hw::Psn psn, DropReason why) {
  Event event = event_from(EventKind::dropped, from, psn);
  event.code = static_cast<uint8_t>(why);
  log_event(fabric, event);
}

ib::Packet logged_packet(const Event& event, iovec& payload) {
  ib::Packet packet{.bth = {.service = ib::service_of(event.qp_type),
                            .solicited = event.solicited,
                            .destination = event.peer_qpn,
                            .psn = event.psn},
                    .mtu = event.mtu};
  if (event.kind == EventKind::request) {
    packet.bth.operation =
        ib::operation_of_part(ib::operation_of(event.opcode), event.first, event.last);
    packet.bth.ack_request = event.last && ib::is_reliable(packet.bth.service);
    packet.xrc_srq = event.count;
    packet.deth = {event.key, event.qpn};
    packet.reth = {event.address, hw::Key(event.key),
                   packet.has(ib::kPayload) ? event.offset : event.length};
    packet.immediate = event.immediate;
    std::memcpy(static_cast<void*>(&packet.atomic), event.payload.data(), sizeof packet.atomic);
  } else {
    const auto kind = static_cast<ResponseKind>(event.code);
    packet.bth.operation = kind == ResponseKind::read_data       ? Operation::read_response_only
                           : kind == ResponseKind::atomic_result ? Operation::atomic_acknowledge
                                                                 : Operation::acknowledge;
    packet.aeth = {static_cast<ib::Syndrome>(std::max(event.code - kFirstNak + 1, 0)), event.status,
                   event.count};
    std::memcpy(&packet.original, event.payload.data(), sizeof packet.original);
  }
  if (!packet.has(ib::kPayload)) return packet;
  packet.length = event.length;
  packet.count = std::max(event.packets, 1U);
  payload = piece(event.payload.data(), std::min<size_t>(event.length, event.payload.size()));
  packet.payload = {&payload, 1};
  return packet;
}

}  // namespace sv::sim::net
