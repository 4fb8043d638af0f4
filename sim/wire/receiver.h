// Takes packets off the wire, checks them as a port does (rxe_recv.c), and passes each on: a
// request to its responder, a response to its QP's process, and a MAD to the port's owner.
#pragma once

#include <functional>

#include "sim/ib/mad.h"
#include "sim/wire/remote_requests.h"

namespace sv::sim::wire {

// A frame on the data channel of the port's owner.
struct ReceivedMad {
  ib::Flow flow;
  hw::Qpn source;
  ib::Mad mad;
};

// Not thread-safe.
class Receiver {
 public:
  // `hand_over` makes this process's own completers act on their responses.
  Receiver(Process& process, Port& port, std::function<void()> hand_over);

  enum class Turn : uint8_t { idle, worked, refused };
  // Takes one batch, unless another thread is at it.
  Turn take_turn();

  // `datagrams` must last until finish(), which sends the responses.
  void take(const Datagrams& datagrams);
  void finish();

  RemoteRequests& requests() { return requests_; }

 private:
  void renew_lease();
  bool admit(const ib::Flow& flow, std::span<const std::byte> bytes);
  bool take_mad(const ib::Packet& packet, const ib::Flow& flow);
  void take_response(ProcessId owner, hw::Qpn qpn, std::span<const std::byte> bytes);
  void take_request(ProcessId owner, QpContext& qp, const ib::Packet& request,
                    const ib::Flow& flow);
  bool extends_train(const QpContext& qp, const ib::Packet& next) const;
  void end_train();
  void await_completer(ProcessId owner, const QpContext& qp);
  bool drop(std::string_view why);

  Process& process_;
  Fabric& fabric_;
  Port& port_;
  const std::function<void()> hand_over_;
  Arrivals arrivals_;
  Egress egress_;
  RemoteRequests requests_;
  std::vector<ProcessId> to_wake_;
  Time leased_at_ = kNever;
  bool owes_acks_ = false;

  // Packets in a row from the middle of a message, which are copied at once.
  const QpContext* train_target_ = nullptr;
  ib::Packet train_;
  ib::Flow train_flow_;
  Pieces train_payload_;
};

// Keeps a reply behind the acknowledgement of its cause, which another thread may be about to send.
void await_owed_acks(const Fabric& fabric);

}  // namespace sv::sim::wire
