// Carries messages between processes: those of one sender keep their order, and outlive it.
#pragma once

#include <cstring>
#include <deque>
#include <map>

#include "sim/net/switch_buffer.h"

namespace sv::sim::net {

// Not thread-safe. Making one throws sim::Error if there is no memory.
template <class Message>
class Mailbox {
  static_assert(std::is_trivially_copyable_v<Message> && sizeof(Message) <= SwitchFrame::kBytes);

 public:
  struct Letter {
    Time due;
    Message message;
  };

  Mailbox(Process& process, Channel channel) : process_(process), channel_(channel) {
    reserve_frames(process.fabric());
  }

  // Never waits: what does not fit is kept until flush() finds room.
  void post(ProcessId receiver, Time due, const Message& message) {
    if (receiver == process_.id()) return from_self_.push_back({due, message});
    if (unsent_.contains(receiver.value()) || !try_post(receiver, {due, message}))
      unsent_[receiver.value()].push_back({due, message});
  }

  void flush() {
    for (auto& [receiver, queue] : unsent_) {
      while (!queue.empty() && try_post(ProcessId(receiver), queue.front())) queue.pop_front();
    }
    std::erase_if(unsent_, [](const auto& entry) { return entry.second.empty(); });
  }

  // All that has come, due or not.
  std::vector<Letter> collect() {
    std::vector<Letter> letters = std::exchange(from_self_, {});
    for (const ArrivedFrame& frame : collect_frames(process_, channel_).frames) {
      if (frame.bytes.size() != sizeof(Message)) continue;
      letters.push_back({frame.due, {}});
      std::memcpy(static_cast<void*>(&letters.back().message), frame.bytes.data(), sizeof(Message));
    }
    return letters;
  }

 private:
  // False if it is worth trying again.
  bool try_post(ProcessId receiver, const Letter& letter) {
    return !process_.fabric().is_alive(receiver) ||
           post_frame(process_, channel_, receiver, letter.due,
                      std::as_bytes(std::span(&letter.message, 1)));
  }

  Process& process_;
  const Channel channel_;
  std::vector<Letter> from_self_;
  std::map<uint32_t, std::deque<Letter>> unsent_;  // by the receiver's ProcessId
};

}  // namespace sv::sim::net
