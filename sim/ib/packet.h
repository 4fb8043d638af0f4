// A transport packet: its headers (IBA 9.2 and 9.3), and a reference to its payload.
#pragma once

#include "sim/ib/operations.h"
#include "sim/ib/pieces.h"

namespace sv::sim::ib {

struct Bth {
  Service service{};
  Operation operation{};
  bool solicited = false;
  bool ack_request = false;
  hw::Qpn destination;
  hw::Psn psn;
  bool congested = false;  // the BECN bit: the way to its sender is

  bool operator==(const Bth&) const = default;
};

struct Deth {
  uint32_t qkey = 0;
  hw::Qpn source;

  bool operator==(const Deth&) const = default;
};

struct Reth {
  uint64_t address = 0;
  hw::Key key;
  uint32_t length = 0;

  bool operator==(const Reth&) const = default;
};

// The rest of the AtomicETH. Its address and key are in the packet's Reth, with a length of 8.
struct AtomicOperands {
  uint64_t swap_or_add = 0;
  uint64_t compare = 0;

  bool operator==(const AtomicOperands&) const = default;
};
inline constexpr uint32_t kAtomicBytes = 8;

// The NAKs are in the order of their codes.
enum class Syndrome : uint8_t {
  ack,
  rnr_nak,
  psn_sequence_error,
  invalid_request,
  remote_access_error,
  remote_operational_error,
};

struct Aeth {
  Syndrome syndrome{};
  uint8_t rnr_timer = 0;
  uint32_t msn = 0;  // the messages that the responder has completed, in 24 bits

  bool operator==(const Aeth&) const = default;
};

// Which headers count follows from the BTH. With `count` above 1 it is a train: that many packets
// in a row, each but the last with `mtu` bytes, under the headers of them all. So a message is
// checked once and copied once, unless something on its way needs the packets.
struct Packet {
  Bth bth;
  uint32_t xrc_srq = 0;
  Deth deth;
  Reth reth;
  AtomicOperands atomic;
  Aeth aeth;
  uint64_t original = 0;   // the AtomicAckETH
  uint32_t immediate = 0;  // the ImmDt, in network order as verbs have it, or the IETH's key
  uint32_t length = 0;     // of the payload
  uint32_t count = 1;
  uint32_t mtu = 0;
  PieceList payload;

  bool has(int traits) const { return info(bth.operation).has(traits); }
  hw::Opcode opcode() const { return info(bth.operation).opcode; }
  // The payload of its first packet, which none of the others exceeds.
  uint32_t longest() const { return count > 1 ? mtu : length; }
};

// One packet of a train. `pieces` gets its payload.
inline Packet packet_of(const Packet& train, uint32_t index, Pieces& pieces) {
  const bool is_last = index + 1 == train.count;
  const uint32_t offset = index * train.mtu;
  Packet packet = train;
  packet.bth.operation = operation_of_part(train.bth.operation, index == 0, is_last);
  packet.bth.psn = train.bth.psn + index;
  packet.bth.solicited = train.bth.solicited && is_last;
  packet.bth.ack_request = train.bth.ack_request && is_last;
  packet.length = is_last ? train.length - offset : train.mtu;
  packet.count = 1;
  slice(train.payload, offset, packet.length, pieces);
  packet.payload = list(pieces);
  return packet;
}

}  // namespace sv::sim::ib
