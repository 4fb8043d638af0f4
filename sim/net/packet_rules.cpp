#include "sim/net/packet_rules.h"

#include "sim/fabric/directory.h"
#include "sim/faults/actions.h"
#include "sim/process/peer_access.h"

namespace sv::sim::net {
namespace {

void corrupt(InFlight& damaged) {
  if (!damaged.bytes.empty()) damaged.bytes[damaged.bytes.size() / 2] ^= std::byte{1};
  damaged.packet.original ^= 1;
}

void perform_on(Process& process, const ArmedRule& rule, hw::Qpn qpn) {
  Fabric& fabric = process.fabric();
  const NumberBlock block = block_of(fabric, qpn);
  const PeerAccess access(process, block.owner);
  if (QpContext* qp = access ? find_qp(fabric, block, qpn) : nullptr)
    perform(process, rule, {identity_of(fabric, block.owner, *qp), block.owner, qp});
}

}  // namespace

PacketKind kind_of(const ib::Packet& packet) {
  if (!packet.has(ib::kResponse)) return PacketKind::data;
  if (packet.has(ib::kPayload)) return PacketKind::read_response;
  return packet.aeth.syndrome == ib::Syndrome::ack ? PacketKind::ack : PacketKind::nak;
}

InFlight copy_of(const ib::Packet& packet, const Envelope& envelope) {
  InFlight copy{.packet = packet, .envelope = envelope, .bytes = ib::Bytes(packet.length)};
  gather(packet.payload, copy.bytes);
  copy.envelope.careful = false;
  copy.envelope.execution = Execution::now;
  return copy;
}

void apply_rules(Process& process, FaultPoint& point, hw::Qpn qpn, PortId receiver,
                 InFlight& packet) {
  const Envelope& of = packet.envelope;
  const Firing rule = point.decide({static_cast<uint8_t>(kind_of(packet.packet)), of.opcode,
                                    of.signaled, of.wr_id, of.message_length});
  if (rule == nullptr) return;
  switch (rule->action) {
    case Action::corrupt:
      if (rule->silent) return corrupt(packet);
      count(process.fabric(), receiver, Counter::port_rcv_errors);
      [[fallthrough]];
    case Action::drop:
      packet.lost_to = rule;
      return;
    case Action::fail:
      packet.refusal = rule;
      packet.envelope.refusal = rule.get();
      return;
    case Action::delay:
      packet.due = process.fabric().now() + rule->duration.value_or(Duration{});
      return;
    case Action::duplicate:
      ++packet.duplicates;
      return;
    case Action::reorder:
      packet.is_overtaken = true;
      return;
    default:
      if (is_general(rule->action)) perform_on(process, *rule, qpn);
  }
}

}  // namespace sv::sim::net
