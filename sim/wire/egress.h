// Gathers packets, and sends them in as few system calls as it can.
#pragma once

#include "sim/fabric/fabric.h"
#include "sim/wire/socket.h"

namespace sv::sim::wire {

// Where an Egress and a Receiver find the socket, which a program may close under us.
class Port {
 public:
  // Negative if there is none.
  virtual int socket() = 0;

 protected:
  ~Port() = default;
};

// Not thread-safe.
class Egress {
 public:
  Egress(Fabric& fabric, Port& port) : fabric_(fabric), port_(port) {}

  // One packet, whose payload is copied.
  void add(const ib::Packet& packet, const ib::Flow& flow);
  void flush();
  bool is_empty() const { return batch_.empty(); }

 private:
  static constexpr size_t kBytes = 2 * Datagrams::kMostBytes;

  bool joins_last(const ib::Flow& flow, size_t size) const;
  void send(std::span<const Datagrams> batch);
  void recover(const Datagrams& unsent, int error);

  Fabric& fabric_;
  Port& port_;
  const std::unique_ptr<std::byte[]> bytes_{new std::byte[kBytes]};
  size_t used_ = 0;
  boost::container::static_vector<Datagrams, kBatch> batch_;
  bool can_segment_ = true;
};

}  // namespace sv::sim::wire
