// The wire, as one of the program's processes has it.
#pragma once

#include "sim/os/kept_file.h"
#include "sim/wire/receiver.h"
#include "sim/wire/response_queue.h"

namespace sv::sim::wire {

// Throws sim::Error if the port's owner does not hand over the socket.
class Client final : WireAccess, Port {
 public:
  explicit Client(Process& process);
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  ~Client() { process_.set_wire(nullptr); }

  // For the service thread.
  void serve() { responses_.hand_over(); }

 private:
  void send(const ib::Packet& request, const ib::Flow& flow) override;
  void flush() override;
  void expect_responses(hw::Qpn qpn, std::weak_ptr<ResponseTaker> taker) override {
    responses_.expect(qpn, std::move(taker));
  }
  void poll() override;
  int socket() override;

  Process& process_;
  std::mutex socket_mutex_;
  std::optional<os::KeptFile> socket_;
  ResponseQueue responses_;
  std::mutex sending_;
  Egress egress_;
  std::mutex receiving_;
  Receiver receiver_;
};

// The other side of it: gives the socket to each process that has asked.
void hand_out_socket(const Fabric& fabric, const os::Descriptor& socket);

}  // namespace sv::sim::wire
