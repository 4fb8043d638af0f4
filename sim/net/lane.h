// One direction of a link: packets in order, each with the time at which it arrives.
#pragma once

#include <list>
#include <utility>

#include "sim/ib/codec.h"
#include "sim/net/envelope.h"

namespace sv::sim::net {

struct InFlight {
  Time due{};
  ib::Packet packet;  // its payload is `bytes`
  Envelope envelope;  // of a response, that of its request
  ib::Bytes bytes;
  Firing refusal;                        // what the envelope's points to
  std::shared_ptr<const Reason> reason;  // of a NAK
  bool is_deposited = false;             // it has been offered to the switch,
  std::optional<uint32_t> slot;          // which has a copy here

  // What rules have decided for it.
  Firing lost_to;
  uint8_t duplicates = 0;
  bool is_overtaken = false;

  // `whole` is made to point to the bytes.
  const ib::Packet& with_payload(iovec& whole) {
    whole = piece(bytes.data(), bytes.size());
    packet.payload = {&whole, 1};
    return packet;
  }
};

struct Lane {
  static constexpr size_t kPackets = 4096;
  static constexpr Duration kOvertakingBound = std::chrono::microseconds(200);

  bool is_empty() const { return queue.empty() && !overtaken; }

  void push(InFlight packet) {
    for (; packet.duplicates > 0; --packet.duplicates) append(packet);
    if (!packet.is_overtaken || overtaken) return append(std::move(packet));
    packet.due = kNever;
    overtaken = std::move(packet);
  }

  void append(InFlight packet) {
    if (queue.size() >= 2 * kPackets) return;  // as a switch whose buffer is full
    queue.push_back(std::move(packet));
    if (!overtaken) return;
    queue.push_back(*std::exchange(overtaken, std::nullopt));
    queue.back().due = {};
  }

  // Only now does an overtaken packet's wait begin, or a sender that lost its core between two
  // packets would undo the reordering. Gives the time of the next arrival.
  Time begin_waiting(Time now) {
    if (overtaken && overtaken->due == kNever) overtaken->due = now + kOvertakingBound;
    return std::min(queue.empty() ? kNever : queue.front().due,
                    overtaken ? overtaken->due : kNever);
  }

  InFlight* front_if_due(Time now) {
    if (overtaken && overtaken->due <= now)
      queue.push_back(*std::exchange(overtaken, std::nullopt));
    return !queue.empty() && queue.front().due <= now ? &queue.front() : nullptr;
  }

  std::list<InFlight> queue;
  std::optional<InFlight> overtaken;  // waits for the next packet, or for its time
};

}  // namespace sv::sim::net
