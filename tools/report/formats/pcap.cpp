#include "tools/report/formats/pcap.h"

#include "sim/net/packet_log.h"
#include "sim/wire/capture.h"

namespace sv::tools {
namespace {

using sim::wire::CapturedPacket;

// The file is in this machine's byte order, which readers tell from the magic number.
struct FileHeader {
  uint32_t magic = 0xa1b23c4d;  // times are in nanoseconds
  uint16_t major = 2;
  uint16_t minor = 4;
  uint64_t reserved = 0;
  uint32_t snap_length = 65535;
  uint32_t link_type = 1;  // Ethernet
};

struct RecordHeader {
  uint32_t seconds;
  uint32_t nanoseconds;
  uint32_t captured;
  uint32_t length;
};

void put(std::string& file, const auto& header) {
  file.append(reinterpret_cast<const char*>(&header), sizeof header);
}

// Each process is drawn as a host of its own, 10.DEVICE.0.PROCESS, and all groups as one.
sim::IpAddress address_of(sim::Subject subject, sim::PortId port, hw::Qpn qpn) {
  const uint32_t address =
      qpn.value() == hw::Qpn::kMulticast
          ? 239U << 24 | 1
          : 10U << 24 | (port.device & 0xffU) << 16 | (subject.process & 0xffffU);
  return sim::ib::as_ip({.global = {0, htobe64(0xffffULL << 32 | address)}});
}

// A socket shows no MAC addresses, so they are made from the IP ones.
std::array<uint8_t, 6> mac_of(const sim::IpAddress& ip) {
  if (sim::is_ipv4(ip) && ip[12] >> 4 == 0xe)
    return {1, 0, 0x5e, static_cast<uint8_t>(ip[13] & 0x7f), ip[14], ip[15]};
  return {2, 0, ip[12], ip[13], ip[14], ip[15]};
}

void put_frame(std::string& file, uint64_t time, const CapturedPacket& packet) {
  constexpr uint64_t kSecond = 1'000'000'000;
  struct {
    std::array<uint8_t, 6> destination, source;
    uint16_t type;
  } const ethernet{mac_of(packet.flow.destination), mac_of(packet.flow.source),
                   htobe16(sim::is_ipv4(packet.flow.source) ? 0x0800 : 0x86dd)};
  sim::ib::Bytes bytes;
  sim::ib::encapsulate(packet.flow, packet.datagram, bytes);
  const auto length = static_cast<uint32_t>(sizeof ethernet + bytes.size());
  put(file, RecordHeader{static_cast<uint32_t>(time / kSecond),
                         static_cast<uint32_t>(time % kSecond), length, length});
  put(file, ethernet);
  file.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
}

CapturedPacket drawn(const sim::LoggedEvent& event, const sim::ib::Packet& packet) {
  CapturedPacket result{event.time,
                        {address_of(event.subject, event.port, event.qpn),
                         address_of(event.peer, event.peer_port, event.peer_qpn),
                         static_cast<uint16_t>(0xc000 | (event.qpn.value() & 0x3fff))},
                        sim::ib::Bytes(encoded_size(packet) + sim::ib::kIcrcBytes)};
  encode(packet, std::span(result.datagram));
  seal(result.flow, result.datagram);
  return result;
}

}  // namespace

Capture capture_of(const Origin& origin, std::span<const sim::LoggedEvent> events) {
  Capture capture{.left_out = origin.fabric.header().wire.uncaptured};
  put(capture.file, FileHeader{});
  std::vector<CapturedPacket> real = sim::wire::read_capture(origin.fabric);
  std::erase_if(real, [&](const CapturedPacket& packet) { return packet.time < origin.start; });
  std::ranges::stable_sort(real, {}, &CapturedPacket::time);
  auto next_real = real.begin();
  const auto put_real_until = [&](sim::Time time) {
    for (; next_real != real.end() && next_real->time <= time; ++next_real)
      put_frame(capture.file, origin.elapsed(next_real->time), *next_real);
  };
  for (const sim::LoggedEvent& event : events) {
    if (event.kind != sim::EventKind::request && event.kind != sim::EventKind::response) continue;
    const bool is_remote =
        event.subject.process == 0 ||
        (event.peer.process == 0 && event.peer_qpn.value() != hw::Qpn::kMulticast);
    if (origin.fabric.has_wire() && is_remote) continue;
    put_real_until(event.time);
    iovec known{};
    const sim::ib::Packet train = sim::net::logged_packet(event, known);
    uint32_t index = 0;
    for (; index < train.count && capture.file.size() < sim::wire::kMostCapturedBytes; ++index) {
      sim::Pieces payload;
      put_frame(capture.file, origin.elapsed(event.time),
                drawn(event, sim::ib::packet_of(train, index, payload)));
    }
    capture.left_out += train.count - index;
  }
  put_real_until(sim::kNever);
  return capture;
}

}  // namespace sv::tools
