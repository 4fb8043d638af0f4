// The commonest work in a straight line, when the queue is idle and nothing is to see it pass: a
// SEND that fits its CQE, and small WRITEs or READs of one doorbell in one system call.
//
// It knows only how to succeed. At anything else it stands aside, and the transport takes the WQE
// from the start, so every failure is the transport's alone. SHADOWVERBS_FAST_PATH=off turns it off
// for the QPs that are made from then on.
#pragma once

#include "sim/device/held_receive.h"
#include "sim/net/link.h"
#include "sim/transport/send_queue.h"

namespace sv::sim {

class FastPath {
 public:
  FastPath(Process& process, const QpContext& sender, transport::SendQueue& queue, net::Link& link)
      : process_(process), fabric_(process.fabric()), sender_(sender), queue_(queue), link_(link) {}

  static bool is_wanted();
  // The sender's port may have changed.
  void update_attributes();

  // Gives how many of the `count` WQEs from SendQueue::posted on have been carried out. Each takes
  // one PSN. The peer may hold a receive for the next.
  uint32_t carry(uint32_t count);

 private:
  // The entry of the key last used. It stays where it is while its process lives.
  class LastKey {
   public:
    const KeyEntry* find(const Fabric& fabric, ProcessId owner, hw::Key key) {
      if (owner != owner_ || key != key_ || entry_ == nullptr) [[unlikely]] {
        owner_ = owner;
        key_ = key;
        entry_ = entry_of(fabric, fabric.process(owner), key);
      }
      return entry_;
    }

   private:
    ProcessId owner_;
    hw::Key key_;
    const KeyEntry* entry_ = nullptr;
  };

  bool is_observed(const hw::SendWqe& wqe);
  bool carry_send(const hw::SendWqe& wqe);
  bool carry_rdma(uint32_t count);
  iovec find_own(const hw::SendWqe& wqe, uint32_t rights);
  bool is_in_step(const QpContext& peer) const;
  bool takes_datagram(const hw::SendWqe& wqe, const QpContext& peer) const;
  uint64_t take_buffer(const PeerAccess& access, QpContext& peer, ReceiveHolder& holder,
                       uint32_t offset, uint32_t length);

  Process& process_;
  Fabric& fabric_;
  const QpContext& sender_;
  transport::SendQueue& queue_;
  net::Link& link_;
  uint16_t lid_ = 0;
  LastKey source_key_;
  LastKey target_key_;
  std::vector<net::Link::Reach> reaches_;  // by opcode and signaled bit
};

}  // namespace sv::sim
