// The requester: says whether the next WQE may go, and gives the packets that it becomes.
#pragma once

#include "sim/transport/completer.h"

namespace sv::sim::transport {

// To send: has_work(), may_send(), message(), cut() if it is packetized, and sent() once the
// network has taken the packet. After a false, SendQueue::waiting says for what.
class Requester {
 public:
  Requester(SendQueue& queue, Completer& completer, const Behaviour& behaviour, SendDevice& device)
      : queue_(queue), completer_(completer), behaviour_(behaviour), device_(device) {}

  bool has_work();
  // It fails a WQE that can never go. A local one, with no packets, is for the caller to carry out
  // and to finish.
  bool may_send();

  // All of the WQE, as a train. `payload` is what its SGEs name.
  ib::Packet message(PieceList payload) const;
  // The packet of it that is next, or for a READ the rest of a window. None while too many are out.
  std::optional<ib::Packet> cut(const ib::Packet& message, Pieces& payload);
  void sent(const ib::Packet& request);

 private:
  bool may_start(const hw::SendWqe& work);

  SendQueue& queue_;
  Completer& completer_;
  const Behaviour& behaviour_;
  SendDevice& device_;
};

}  // namespace sv::sim::transport
