#include "tools/report/formats/pcap.h"

#include <netinet/in.h>

#include "sim/ib/network_headers.h"
#include "sim/net/packet_log.h"

namespace sv::tools {
namespace {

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
uint32_t address_of(sim::Subject subject, sim::PortId port, hw::Qpn qpn) {
  constexpr uint32_t kGroup = 239U << 24 | 1;
  if (qpn.value() == hw::Qpn::kMulticast) return kGroup;
  return 10U << 24 | (port.device & 0xffU) << 16 | (subject.process & 0xffffU);
}

void put_mac(sim::ib::Bytes& frame, uint32_t address) {
  const uint64_t mac =
      IN_MULTICAST(address) ? 0x01005e000000 | (address & 0x7fffff) : uint64_t{2} << 40 | address;
  for (int shift = 40; shift >= 0; shift -= 8)
    frame.push_back(static_cast<std::byte>(mac >> shift));
}

sim::ib::Bytes frame_of(const sim::Event& event, const sim::ib::Packet& packet) {
  const sim::ib::Ipv4Flow flow{
      .source = address_of(event.subject, event.port, event.qpn),
      .destination = address_of(event.peer, event.peer_port, event.peer_qpn),
      .source_port = static_cast<uint16_t>(0xc000 | (event.qpn.value() & 0x3fff))};
  sim::ib::Bytes frame;
  put_mac(frame, flow.destination);
  put_mac(frame, flow.source);
  frame.insert(frame.end(), {std::byte{0x08}, std::byte{0x00}});  // IPv4
  sim::ib::encode_roce(packet, flow, frame);
  return frame;
}

}  // namespace

Capture capture_of(const Origin& origin, std::span<const sim::LoggedEvent> events) {
  constexpr uint64_t kSecond = 1'000'000'000;
  Capture capture;
  put(capture.file, FileHeader{});
  for (const sim::LoggedEvent& event : events) {
    if (event.kind != sim::EventKind::request && event.kind != sim::EventKind::response) continue;
    const uint64_t time = origin.elapsed(event.time);
    iovec known{};
    const sim::ib::Packet train = sim::net::logged_packet(event, known);
    uint32_t index = 0;
    for (; index < train.count && capture.file.size() < kMostCapturedBytes; ++index) {
      sim::Pieces payload;
      const sim::ib::Bytes frame = frame_of(event, sim::ib::packet_of(train, index, payload));
      const auto length = static_cast<uint32_t>(frame.size());
      put(capture.file, RecordHeader{static_cast<uint32_t>(time / kSecond),
                                     static_cast<uint32_t>(time % kSecond), length, length});
      capture.file.append(reinterpret_cast<const char*>(frame.data()), frame.size());
    }
    capture.left_out += train.count - index;
  }
  return capture;
}

}  // namespace sv::tools
