// The UDP socket that is a host's RoCE port.
//
// One process, the port's owner, opens it and lives as long as the fabric. Every other process has
// a copy of the descriptor, sends its own requests, and while it polls takes packets for all.
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <memory>

#include "sim/config/wire.h"
#include "sim/ib/network_headers.h"
#include "sim/os/system.h"

namespace sv::sim::wire {

// Bound to the interface, for IPv4 and IPv6. Throws sim::Error.
os::Descriptor open_port(const WireConfig& config);

// The address that the host's routes would send from. Throws sim::Error if there is no route.
IpAddress source_for(const WireConfig& config, const IpAddress& destination);

// Datagrams of one flow that pass the kernel as one (GSO and GRO). All but the last have `segment`
// bytes, and over IPv4 their ids count up.
struct Datagrams {
  static constexpr size_t kMostBytes = 65000;
  static constexpr size_t kMostSegments = 64;

  ib::Flow flow;
  std::span<std::byte> bytes;
  size_t segment = 0;

  template <class Visitor>
  void for_each(Visitor visit) const {
    ib::Flow each = flow;
    size_t offset = 0;
    do {
      visit(each, bytes.subspan(offset, std::min(segment, bytes.size() - offset)));
      ++each.id;
    } while ((offset += segment) < bytes.size());
  }
};

inline constexpr size_t kBatch = 16;

// Sends the first of them, up to kBatch. Gives how many, or the first one's negated errno.
long send(int socket, std::span<const Datagrams> batch);

// What a msghdr points to.
struct MessageParts {
  sockaddr_in6 address;
  iovec data;
  alignas(cmsghdr) std::array<std::byte, 160> control;

  msghdr header() { return {&address, sizeof address, &data, 1, control.data(), control.size()}; }
};

// Room to receive into.
class Arrivals {
 public:
  Arrivals();

  // It does not wait. They last until the next call.
  std::span<const Datagrams> receive(int socket);
  // Whether they had filled half of the socket's buffer.
  bool were_congested() const { return were_congested_; }

 private:
  static constexpr size_t kSlotBytes = 64 << 10;

  const std::unique_ptr<std::byte[]> bytes_{new std::byte[kBatch * kSlotBytes]};
  std::array<MessageParts, kBatch> parts_{};
  std::array<mmsghdr, kBatch> headers_{};
  std::array<Datagrams, kBatch> received_;
  bool were_congested_ = false;
};

}  // namespace sv::sim::wire
