// A copy of the packets on the wire, for --pcap. All processes append to one file of the fabric.
#pragma once

#include "sim/fabric/fabric.h"
#include "sim/ib/network_headers.h"

namespace sv::sim::wire {

inline constexpr uint64_t kMostCapturedBytes = 256 << 20;

// Holds packets until it ends, and does nothing unless they are recorded.
class Capture {
 public:
  explicit Capture(Fabric& fabric) : fabric_(fabric) {}
  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;
  ~Capture();

  bool is_wanted() const { return fabric_.records(Recording::packets); }
  void add(const ib::Flow& flow, std::span<const std::byte> datagram);

 private:
  Fabric& fabric_;
  ib::Bytes records_;
  uint64_t count_ = 0;
};

struct CapturedPacket {
  Time time;
  ib::Flow flow;
  ib::Bytes datagram;
};

std::vector<CapturedPacket> read_capture(const Fabric& fabric);

}  // namespace sv::sim::wire
