// A send queue as the device has it: what its requester and its completer share.
#pragma once

#include <bit>
#include <memory>
#include <vector>

#include "sim/ib/packet.h"
#include "sim/transport/send_window.h"
#include "sim/transport/status.h"

namespace sv::sim::transport {

// The PSNs that a WQE takes. A datagram is one packet, even if it is too long for one.
inline uint32_t packets_of(const hw::SendWqe& wqe, ib::Service service, uint32_t mtu) {
  const Transfer transfer = info(wqe.opcode).transfer;
  if (transfer == Transfer::local) return 0;
  return service == ib::Service::ud || transfer == Transfer::atomic
             ? 1
             : hw::packets_for(wqe.length, mtu);
}

struct RequesterAttributes {
  static constexpr uint8_t kUnlimited = 7;  // as a retry count

  ib::Service service{};
  uint8_t max_rd_atomic = 0;
  uint8_t retry_count = 0;
  uint8_t rnr_retry = 0;
  hw::Qpn qpn;
  hw::Qpn peer;
  uint32_t mtu = 256;
  uint32_t qkey = 0;
  uint32_t max_message = 0;
  Duration timeout{};  // 0: for ever
  double time_scale = 1;
};

class SendQueue {
 public:
  struct Progress {
    hw::Psn first_psn;
    uint32_t packets = 0;  // 0 for a local WR
    bool started = false;
    bool packetized = false;  // it goes packet by packet, and stays so: a responder may hold a part
    bool limits_rnr = false;  // an rnr_retry of 7 counts as seven

    hw::Psn end_psn() const { return first_psn + packets; }
  };

  SendQueue(uint32_t capacity, uint32_t wqe_bytes)
      : mask_(std::bit_ceil(capacity) - 1),
        wqe_bytes_(wqe_bytes),
        ring_(new std::byte[size_t{mask_ + 1} * wqe_bytes]),
        progress_(mask_ + 1) {}

  uint32_t size() const { return mask_ + 1; }
  uint32_t slot(hw::WqeOffset offset) const { return offset.value() & mask_; }
  hw::SendWqe& wqe(hw::WqeOffset offset) const {
    return *reinterpret_cast<hw::SendWqe*>(ring_.get() + size_t{slot(offset)} * wqe_bytes_);
  }
  Progress& progress(hw::WqeOffset offset) { return progress_[slot(offset)]; }

  // Takes in the WQE that has been written at `posted`, and gives it its PSNs.
  void post() {
    progress(posted) = {posted_psn, packets_of(wqe(posted), attributes.service, attributes.mtu)};
    posted_psn = progress(posted).end_psn();
    posted = posted + 1;
  }
  // The same for a WQE of one packet that has been carried out already, when none is before it.
  hw::WqeOffset post_finished() {
    const hw::WqeOffset offset = posted;
    progress(offset) = {posted_psn, 1};
    acknowledged_psn = next_psn = sent_psn = posted_psn = posted_psn + 1;
    oldest = next = released = posted = offset + 1;
    return offset;
  }
  // Gives up all that is posted.
  void halt() {
    running = false;
    oldest = next = released = posted;
    fetches_in_flight = 0;
    waiting = Waiting::nothing;
    drop_reason = DropReason::none;
    paused_until = {};
  }
  void start(hw::Psn first) {
    halt();
    acknowledged_psn = next_psn = sent_psn = posted_psn = first;
    running = true;
  }

  // Both give false, for "nothing more can be done now".
  bool wait_for(Waiting what) {
    waiting = what;
    return false;
  }
  bool pause_for(Waiting what, Time until) {
    paused_until = until;
    return wait_for(what);
  }

  RequesterAttributes attributes;
  bool running = false;

  // oldest <= next <= released <= posted
  hw::WqeOffset oldest;    // unfinished
  hw::WqeOffset next;      // to be sent, or sent again
  hw::WqeOffset released;  // by a doorbell
  hw::WqeOffset posted;
  // acknowledged <= next <= sent <= posted; each is the first PSN that is not yet so
  hw::Psn acknowledged_psn;
  hw::Psn next_psn;
  hw::Psn sent_psn;
  hw::Psn posted_psn;

  SendWindow window;
  uint32_t fetches_in_flight = 0;
  Time paused_until{};  // 0 when not paused
  Waiting waiting = Waiting::nothing;
  DropReason drop_reason = DropReason::none;  // the latest, since the last progress

 private:
  const uint32_t mask_;
  const uint32_t wqe_bytes_;
  const std::unique_ptr<std::byte[]> ring_;
  std::vector<Progress> progress_;
};

}  // namespace sv::sim::transport
