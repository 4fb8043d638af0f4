#include "sim/ib/codec.h"

#include <arpa/inet.h>

namespace sv::sim::ib {
namespace {

constexpr uint32_t kFullDefaultPkey = 0xffff;
constexpr uint32_t kMigrated = 0x40;
constexpr uint32_t kBecn = 1U << 30;
constexpr uint32_t kLow24 = 0xffffff;

// The syndrome's byte has a kind above five bits of detail (IBA 9.7.5.1.2).
constexpr uint32_t kAckWithoutCredits = 0x1f;
constexpr uint32_t kRnrNak = 0x20;
constexpr uint32_t kNak = 0x60;
constexpr auto kFirstNak = static_cast<uint32_t>(Syndrome::psn_sequence_error);

uint32_t word_of(const Aeth& aeth) {
  uint32_t syndrome = kNak | (static_cast<uint32_t>(aeth.syndrome) - kFirstNak);
  if (aeth.syndrome == Syndrome::ack) syndrome = kAckWithoutCredits;
  if (aeth.syndrome == Syndrome::rnr_nak) syndrome = kRnrNak | aeth.rnr_timer % 32U;
  return syndrome << 24 | (aeth.msn & kLow24);
}

std::optional<Aeth> aeth_of(uint32_t word) {
  const uint32_t kind = word >> 24 & 0xe0;
  const auto detail = static_cast<uint8_t>(word >> 24 & 0x1f);
  if (kind == 0) return Aeth{.msn = word & kLow24};
  if (kind == kRnrNak) return Aeth{Syndrome::rnr_nak, detail, word & kLow24};
  const auto nak = static_cast<Syndrome>(kFirstNak + detail);
  if (kind != kNak || nak > Syndrome::remote_operational_error) return std::nullopt;
  return Aeth{nak, 0, word & kLow24};
}

// The headers after the BTH, in their order. `field(value, bytes)` gives the field's new value, so
// that this one list serves to write, to read and to measure. False for a reserved syndrome.
template <class Field>
bool pass_headers(Packet& packet, Field field) {
  const auto word = [&](uint32_t value) { return static_cast<uint32_t>(field(value, 4)); };
  if (packet.bth.service == Service::xrc && !packet.has(kResponse))
    packet.xrc_srq = word(packet.xrc_srq) & kLow24;
  if (packet.bth.service == Service::ud)
    packet.deth = {word(packet.deth.qkey), hw::Qpn(word(packet.deth.source.value()))};
  if (packet.has(kReth) || packet.has(kAtomicEth)) {
    packet.reth = {field(packet.reth.address, 8), hw::Key(word(packet.reth.key.value())),
                   packet.has(kReth) ? word(packet.reth.length) : kAtomicBytes};
  }
  if (packet.has(kAtomicEth))
    packet.atomic = {field(packet.atomic.swap_or_add, 8), field(packet.atomic.compare, 8)};
  if (packet.has(kImmDt)) packet.immediate = htonl(word(ntohl(packet.immediate)));
  if (packet.has(kIeth)) packet.immediate = word(packet.immediate);
  if (packet.has(kAeth)) {
    const std::optional<Aeth> aeth = aeth_of(word(word_of(packet.aeth)));
    if (!aeth) return false;
    packet.aeth = *aeth;
  }
  if (packet.has(kAtomicAckEth)) packet.original = field(packet.original, 8);
  return true;
}

uint32_t pad_of(const Packet& packet) { return -packet.length % 4; }

bool is_defined(const Packet& packet) {
  const Service service = packet.bth.service;
  if (info(packet.bth.operation).traits == 0) return false;
  if (is_reliable(service)) return true;
  return (service == Service::uc || (service == Service::ud && packet.has(kOnly))) &&
         !packet.has(kResponse) && offers(service, packet.opcode());
}

}  // namespace

void encode(const Packet& packet, Bytes& bytes) {
  const size_t start = bytes.size();
  bytes.resize(start + encoded_size(packet));
  encode(packet, std::span(bytes).subspan(start));
}

void encode(const Packet& packet, std::span<std::byte> bytes) {
  size_t done = 0;
  const auto put = [&](uint64_t value, int size) {
    for (int shift = 8 * (size - 1); shift >= 0; shift -= 8)
      bytes[done++] = static_cast<std::byte>(value >> shift);
    return value;
  };
  const Bth& bth = packet.bth;
  put(static_cast<uint32_t>(bth.service) << 5 | static_cast<uint32_t>(bth.operation), 1);
  put((bth.solicited ? 0x80 : 0) | kMigrated | pad_of(packet) << 4, 1);
  put(kFullDefaultPkey, 2);
  put((bth.congested ? kBecn : 0) | bth.destination.value(), 4);
  put((bth.ack_request ? 1U << 31 : 0) | bth.psn.value(), 4);
  Packet headers = packet;
  pass_headers(headers, put);
  const std::span rest = bytes.subspan(done, packet.length + pad_of(packet));
  size_t known = 0;
  for (const iovec& each : packet.payload) {
    const size_t length = std::min(each.iov_len, packet.length - known);
    each.iov_base != nullptr ? std::memcpy(rest.data() + known, each.iov_base, length)
                             : std::memset(rest.data() + known, 0, length);
    known += length;
  }
  std::ranges::fill(rest.subspan(known), std::byte{});
}

uint32_t encoded_size(const Packet& packet) {
  uint32_t size = kBthBytes + packet.length + pad_of(packet);
  Packet headers = packet;
  pass_headers(headers, [&](uint64_t value, int bytes) { return size += bytes, value; });
  return size;
}

std::optional<Packet> decode(std::span<const std::byte> bytes, iovec& payload) {
  size_t done = 0;
  const auto get = [&](uint64_t /*old*/, int size) {
    uint64_t value = 0;
    for (; size > 0; --size, ++done)
      value = value << 8 | (done < bytes.size() ? static_cast<uint8_t>(bytes[done]) : 0);
    return value;
  };
  const uint64_t opcode = get(0, 1);
  const uint64_t flags = get(0, 1);
  const uint64_t pkey = get(0, 2);
  const auto target = static_cast<uint32_t>(get(0, 4));
  const auto sequence = static_cast<uint32_t>(get(0, 4));
  Packet packet{.bth = {.service = static_cast<Service>(opcode >> 5),
                        .operation = static_cast<Operation>(opcode % 32),
                        .solicited = flags >> 7 != 0,
                        .ack_request = sequence >> 31 != 0,
                        .destination = hw::Qpn(target),
                        .psn = hw::Psn(sequence),
                        .congested = (target & kBecn) != 0}};
  const uint64_t version = flags % 16;
  const uint64_t pad = flags >> 4 & 3;
  if (version != 0 || (pkey | 0x8000) != kFullDefaultPkey || !is_defined(packet) ||
      !pass_headers(packet, get) || bytes.size() % 4 != 0 || done + pad > bytes.size()) {
    return std::nullopt;
  }
  const size_t length = bytes.size() - done - pad;
  if (length > (packet.has(kPayload) ? bytes_of(IBV_MTU_4096) : 0)) return std::nullopt;
  payload = piece(bytes.data() + done, length);
  packet.length = static_cast<uint32_t>(length);
  packet.payload = {&payload, 1};
  return packet;
}

}  // namespace sv::sim::ib
