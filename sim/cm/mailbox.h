// Carries messages between processes: none is lost, and those of one sender keep their order.
#pragma once

#include <deque>
#include <map>

#include "sim/cm/message.h"
#include "sim/fabric/slot_ring.h"
#include "sim/process/process.h"

namespace sv::sim::cm {

class Mailbox {
 public:
  explicit Mailbox(Process& process);

  // Never waits: what does not fit is kept until flush() finds room.
  void post(const Message& message);
  void flush();

  std::vector<Message> collect();

  // Whether a live process has messages that it has not looked at.
  bool is_unread(ProcessId receiver);

 private:
  static constexpr uint32_t kCapacity = 128;

  // False if it is worth trying again.
  bool try_post(const Message& message);
  bool has_waited_for_writer();

  Process& process_;
  Shared<RingHeader> memory_;
  SlotRing<Message> ring_;
  uint32_t head_ = 0;
  std::optional<Time> waiting_since_;
  std::vector<Message> from_self_;
  std::map<uint32_t, std::deque<Message>> unsent_;  // by the receiver's ProcessId
};

}  // namespace sv::sim::cm
