#include "tools/report/formats/roce.h"

#include <algorithm>
#include <boost/crc.hpp>
#include <cstring>

#include "sim/config/opcodes.h"
#include "sim/fabric/addresses.h"

namespace sv::tools {
namespace {

using hw::Opcode;
using sim::Event;
using sim::ResponseKind;
using sim::Transfer;

constexpr uint32_t kEthernetBytes = 14;
constexpr uint32_t kIpBytes = 20;
constexpr uint32_t kUdpBytes = 8;
constexpr uint32_t kIcrcBytes = 4;
constexpr uint32_t kRocePort = 4791;

// The low five bits of a BTH opcode.
enum Operation : uint8_t {
  kSendFirst = 0x00,
  kWriteFirst = 0x06,
  kReadRequest = 0x0c,
  kReadResponseFirst = 0x0d,
  kAcknowledge = 0x11,
  kAtomicAcknowledge = 0x12,
  kCompareSwap = 0x13,
  kFetchAdd = 0x14,
  kSendLastWithInvalidate = 0x16,
  kAtomicWrite = 0x1d,
};

// One packet of a message, before its lower headers.
struct Packet {
  bool first;
  bool last;
  uint32_t payload = 0;
  uint32_t operation = 0;
  std::string headers;  // those after the BTH
};

void put(std::string& bytes, uint64_t value, int size) {
  for (int shift = 8 * (size - 1); shift >= 0; shift -= 8)
    bytes += static_cast<char>(value >> shift);
}

uint64_t operand(const Event& event, size_t index) {
  uint64_t value = 0;
  std::memcpy(&value, &event.payload[index * sizeof value], sizeof value);
  return value;
}

bool carries_data(const Event& event) {
  return event.kind == sim::EventKind::request
             ? !sim::info(event.opcode).fetches()
             : static_cast<ResponseKind>(event.code) == ResponseKind::read_data;
}

void put_remote_address(Packet& packet, const Event& event) {
  put(packet.headers, event.address, 8);
  put(packet.headers, event.key, 4);
}

void fill_send_or_write(Packet& packet, const Event& event) {
  const bool writes = sim::info(event.opcode).transfer == Transfer::write;
  const bool immediate = packet.last && (event.opcode == Opcode::send_with_imm ||
                                         event.opcode == Opcode::rdma_write_with_imm);
  // First, middle, last, last with immediate, only, only with immediate.
  const uint32_t position = packet.last ? (packet.first ? 4 : 2) : (packet.first ? 0 : 1);
  packet.operation = (writes ? kWriteFirst : kSendFirst) + position + (immediate ? 1 : 0);
  if (event.opcode == Opcode::atomic_write) packet.operation = kAtomicWrite;
  if (writes && packet.first) {
    put_remote_address(packet, event);
    put(packet.headers, event.offset, 4);
  }
  // Verbs keep immediate data in network order already.
  if (immediate) packet.headers.append(reinterpret_cast<const char*>(&event.immediate), 4);
  if (packet.last && event.opcode == Opcode::send_with_inv) {
    packet.operation = kSendLastWithInvalidate + (packet.first ? 1 : 0);
    put(packet.headers, event.immediate, 4);
  }
}

void fill_request(Packet& packet, const Event& event) {
  if (event.qp_type == IBV_QPT_UD)
    put(packet.headers, uint64_t{event.key} << 32 | event.qpn.value(), 8);
  if (event.qp_type == IBV_QPT_XRC_SEND) put(packet.headers, 0, 4);
  if (carries_data(event)) return fill_send_or_write(packet, event);
  put_remote_address(packet, event);
  if (event.opcode == Opcode::rdma_read) {
    packet.operation = kReadRequest;
    put(packet.headers, event.length, 4);
    return;
  }
  const bool swaps = event.opcode == Opcode::compare_swap;
  packet.operation = swaps ? kCompareSwap : kFetchAdd;
  put(packet.headers, operand(event, swaps ? 1 : 0), 8);
  put(packet.headers, swaps ? operand(event, 0) : 0, 8);
}

uint32_t syndrome(const Event& event) {
  constexpr uint32_t kAckWithoutCredits = 0x1f;
  constexpr uint32_t kRnrNak = 0x20;
  constexpr uint32_t kNak = 0x60;
  const auto kind = static_cast<ResponseKind>(event.code);
  if (kind < ResponseKind::rnr_nak) return kAckWithoutCredits;
  if (kind == ResponseKind::rnr_nak) return kRnrNak | (event.status & 0x1fU);
  return kNak | (event.code - static_cast<uint32_t>(ResponseKind::sequence_nak));
}

void fill_response(Packet& packet, const Event& event) {
  const bool atomic = static_cast<ResponseKind>(event.code) == ResponseKind::atomic_result;
  packet.operation = atomic ? kAtomicAcknowledge : kAcknowledge;
  if (carries_data(event)) {
    // First, middle, last, only.
    packet.operation =
        kReadResponseFirst + (packet.last ? (packet.first ? 3 : 2) : (packet.first ? 0 : 1));
    if (!packet.first && !packet.last) return;
  }
  put(packet.headers, syndrome(event) << 24, 4);
  if (atomic) put(packet.headers, operand(event, 0), 8);
}

uint32_t transport_bits(uint8_t qp_type) {
  if (qp_type == IBV_QPT_UC) return 0x20;
  if (qp_type == IBV_QPT_UD) return 0x60;
  return qp_type == IBV_QPT_XRC_SEND || qp_type == IBV_QPT_XRC_RECV ? 0xa0 : 0;
}

// Each process is drawn as a host of its own: 10.DEVICE.0.PROCESS.
uint32_t address_of(sim::Subject subject, sim::PortId port) {
  return 10U << 24 | uint32_t{port.device} << 16 | (subject.process & 0xffffU);
}

void put_lower_headers(std::string& bytes, const Event& event, uint32_t frame_length) {
  const uint32_t source = address_of(event.subject, event.port);
  const uint32_t destination = address_of(event.peer, event.peer_port);
  for (const uint32_t address : {destination, source}) put(bytes, uint64_t{2} << 40 | address, 6);
  put(bytes, 0x0800, 2);

  std::array<uint32_t, kIpBytes / 4> ip{0x45000000 | (frame_length - kEthernetBytes), 0x4000,
                                        64U << 24 | 17U << 16, source, destination};
  uint32_t sum = 0;
  for (const uint32_t word : ip) sum += (word >> 16) + (word & 0xffff);
  while (sum > 0xffff) sum = (sum >> 16) + (sum & 0xffff);
  ip[2] |= ~sum & 0xffff;
  for (const uint32_t word : ip) put(bytes, word, 4);

  put(bytes, 0xc000 | (event.qpn.value() & 0x3fff), 2);
  put(bytes, kRocePort, 2);
  put(bytes, frame_length - kEthernetBytes - kIpBytes, 2);
  put(bytes, 0, 2);
}

// It covers all from the IP header on, with ones for a missing LRH and for what routers change.
void put_icrc(std::string& bytes) {
  std::string covered = std::string(8, '\xff') + bytes.substr(kEthernetBytes);
  for (const uint32_t variant :
       {1U, 8U, 10U, 11U, kIpBytes + 6, kIpBytes + 7, kIpBytes + kUdpBytes + 4}) {
    covered[8 + variant] = '\xff';
  }
  boost::crc_32_type crc;
  crc.process_bytes(covered.data(), covered.size());
  put(bytes, __builtin_bswap32(crc.checksum()), 4);
}

}  // namespace

uint32_t frame_count(const Event& event) {
  if (event.kind != sim::EventKind::request && event.kind != sim::EventKind::response) return 0;
  return carries_data(event) ? std::max(event.packets, 1U) : 1;
}

WireFrame frame_of(const Event& event, uint32_t index) {
  const bool is_request = event.kind == sim::EventKind::request;
  const bool ends_event = index + 1 == frame_count(event);
  Packet packet{event.first && index == 0, event.last && ends_event};
  if (carries_data(event)) {
    packet.payload = ends_event ? event.length - index * event.mtu : event.mtu;
  }
  is_request ? fill_request(packet, event) : fill_response(packet, event);

  const uint32_t padding = -packet.payload % 4;
  const bool wants_ack =
      is_request && ends_event && event.qp_type != IBV_QPT_UC && event.qp_type != IBV_QPT_UD;
  std::string transport;
  put(transport, transport_bits(event.qp_type) | packet.operation, 1);
  put(transport, (event.solicited && packet.last ? 0x80 : 0) | 0x40 | padding << 4, 1);
  put(transport, sim::kDefaultPkey, 2);
  put(transport, event.peer_qpn.value(), 4);
  put(transport, (wants_ack ? 1U << 31 : 0) | (event.psn + index).value(), 4);
  transport += packet.headers;

  WireFrame frame{.length = kEthernetBytes + kIpBytes + kUdpBytes +
                            static_cast<uint32_t>(transport.size()) + packet.payload + padding +
                            kIcrcBytes};
  put_lower_headers(frame.bytes, event, frame.length);
  frame.bytes += transport;
  const size_t known = index == 0 ? std::min<size_t>(packet.payload, event.payload.size()) : 0;
  frame.bytes.append(reinterpret_cast<const char*>(event.payload.data()), known);
  if (known == packet.payload) {
    frame.bytes.append(padding, '\0');
    put_icrc(frame.bytes);
  }
  return frame;
}

}  // namespace sv::tools
