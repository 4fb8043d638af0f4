#include "tools/report/formats/pcap.h"

#include "tools/report/formats/roce.h"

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

}  // namespace

Capture capture_of(const Origin& origin, std::span<const sim::LoggedEvent> events) {
  constexpr uint64_t kSecond = 1'000'000'000;
  Capture capture;
  put(capture.file, FileHeader{});
  uint64_t room = kMostCapturedPackets;
  for (const sim::LoggedEvent& event : events) {
    const uint64_t time = origin.elapsed(event.time);
    const uint64_t kept = std::min<uint64_t>(frame_count(event), room);
    for (uint32_t index = 0; index < kept; ++index) {
      const WireFrame frame = frame_of(event, index);
      put(capture.file,
          RecordHeader{static_cast<uint32_t>(time / kSecond), static_cast<uint32_t>(time % kSecond),
                       static_cast<uint32_t>(frame.bytes.size()), frame.length});
      capture.file += frame.bytes;
    }
    room -= kept;
    capture.left_out += frame_count(event) - kept;
  }
  return capture;
}

}  // namespace sv::tools
