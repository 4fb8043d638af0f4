// Responses on their way from whoever took them off the wire to the process whose completers wait
// for them.
#pragma once

#include <map>
#include <mutex>

#include "sim/fabric/slot_ring.h"
#include "sim/process/peer_access.h"

namespace sv::sim::wire {

struct ResponseFrame {
  uint16_t length;
  bool met_congestion;
  std::array<std::byte, ib::kBthBytes + sizeof(uint32_t) + bytes_of(IBV_MTU_4096)> bytes;
};

// False if there is no room. `bytes` is an encoded response for that QP of the target.
bool post_response(const PeerAccess& access, QpContext& qp, std::span<const std::byte> bytes,
                   bool met_congestion);

// Whether the owner has yet to act on a response for that QP.
bool has_unread_response(const ProcessRecord& owner, const QpContext& qp);

// The owner's side. Making one throws sim::Error if there is no memory.
class ResponseQueue {
 public:
  explicit ResponseQueue(Process& process);
  ResponseQueue(const ResponseQueue&) = delete;
  ResponseQueue& operator=(const ResponseQueue&) = delete;
  ~ResponseQueue();

  void expect(hw::Qpn qpn, std::weak_ptr<ResponseTaker> taker);
  // The caller holds no QP's lock.
  void hand_over();

 private:
  std::shared_ptr<ResponseTaker> taker_of(hw::Qpn qpn);
  bool passes_over(uint32_t position);

  Process& process_;
  Shared<RingHeader> memory_;
  const SlotRing<ResponseFrame> ring_;
  std::mutex reading_;
  Time blocked_since_ = kNever;
  std::vector<std::shared_ptr<ResponseTaker>> served_;
  std::mutex takers_mutex_;
  std::map<uint32_t, std::weak_ptr<ResponseTaker>> takers_;  // by QP number
};

}  // namespace sv::sim::wire
