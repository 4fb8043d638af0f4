#include "sim/wire/capture.h"

#include <fcntl.h>

#include <fstream>

#include "sim/os/text.h"

namespace sv::sim::wire {
namespace {

constexpr std::string_view kFile = "packets";

struct Record {
  Time time;
  ib::Flow flow;
  uint16_t length;
};

}  // namespace

void Capture::add(const ib::Flow& flow, std::span<const std::byte> datagram) {
  if (!is_wanted()) return;
  const Record record{fabric_.now(), flow, static_cast<uint16_t>(datagram.size())};
  for (const auto bytes : {std::as_bytes(std::span(&record, 1)), datagram})
    records_.insert(records_.end(), bytes.begin(), bytes.end());
  ++count_;
}

Capture::~Capture() {
  if (count_ == 0) return;
  WireRecord& wire = fabric_.header().wire;
  if ((wire.captured_bytes += records_.size()) <= kMostCapturedBytes) {
    const os::Descriptor file = fabric_.shared_folder().open(kFile, O_WRONLY | O_APPEND | O_CREAT);
    if (os::call(SYS_write, file.get(), records_.data(), records_.size()) == std::ssize(records_))
      return;
    wire.captured_bytes = kMostCapturedBytes;  // nothing may follow a part of a record
  }
  wire.uncaptured += count_;
}

std::vector<CapturedPacket> read_capture(const Fabric& fabric) {
  std::vector<CapturedPacket> packets;
  std::ifstream file(concat(fabric.shared_folder().path(), "/", kFile), std::ios::binary);
  for (Record record{}; file.read(reinterpret_cast<char*>(&record), sizeof record);) {
    ib::Bytes datagram(record.length);
    if (file.read(reinterpret_cast<char*>(datagram.data()), record.length))
      packets.push_back({record.time, record.flow, std::move(datagram)});
  }
  return packets;
}

}  // namespace sv::sim::wire
