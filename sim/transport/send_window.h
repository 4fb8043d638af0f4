// How many packets a requester may have in flight, when they travel one by one.
//
// A socket drops what it cannot hold, and going back for it is ruinous. So on the wire the window
// is small, halves at a loss or when the responder reports congestion, and grows back slowly.
#pragma once

#include <algorithm>
#include <cstdint>

namespace sv::sim::transport {

class SendWindow {
 public:
  SendWindow() = default;
  static SendWindow for_wire(uint32_t mtu) {
    constexpr uint32_t kMostBytes = 256 << 10;  // Linux gives a socket 416 KiB at least
    constexpr uint32_t kMostPackets = 192;
    SendWindow window;
    window.least_ = 4;
    window.most_ = std::min(kMostBytes / mtu, kMostPackets);
    window.size_ = window.most_ / 8;
    window.per_read_ = window.most_ / 2;
    return window;
  }

  // A longer READ is asked for in parts.
  uint32_t packets_per_read() const { return per_read_; }

  // Only while an acknowledgement is on its way, which will open it again.
  bool is_full(uint32_t in_flight) const { return in_flight >= size_ && in_flight > unasked_; }
  // For each packet that is sent: whether it is to ask for one.
  bool asks_for_ack(bool anyway) {
    unasked_ = anyway || unasked_ + 1 >= size_ / 2 ? 0 : unasked_ + 1;
    return unasked_ == 0;
  }

  void acknowledge(uint32_t packets) {
    sent_before_narrowing_ -= std::min(packets, sent_before_narrowing_);
    if (size_ == most_ || (credit_ += packets) < size_) return;
    credit_ = 0;
    ++size_;
  }
  void narrow(uint32_t in_flight) {
    if (sent_before_narrowing_ != 0) return;
    sent_before_narrowing_ = in_flight;
    size_ = std::max(size_ / 2, least_);
  }

 private:
  uint32_t least_ = 1024;
  uint32_t most_ = 1024;
  uint32_t size_ = 1024;
  uint32_t per_read_ = 256;
  uint32_t unasked_ = 0;
  uint32_t credit_ = 0;
  uint32_t sent_before_narrowing_ = 0;  // and still in flight: what befalls them is old news
};

}  // namespace sv::sim::transport
