// What befalls a message between two connection managers: rules, partitions and the schedule.
//
// It crosses the same switch as packets do, as traffic of the general services QPs (the GSI). A
// late one waits at its receiver, so that it still arrives if its sender exits meanwhile.
#pragma once

#include "sim/cm/message.h"
#include "sim/net/mailbox.h"

namespace sv::sim::cm {

class Transit {
 public:
  explicit Transit(Process& process) : process_(process), mailbox_(process, net::Channel::gsi) {}

  // Says what stopped the message, if anything is known to have.
  DropReason send(Message message);

  // Takes in what has been sent to this process. False if there was nothing.
  bool collect();
  std::optional<Message> take_due(Time now);
  Time next_deadline() const { return held_.empty() ? kNever : held_.begin()->first; }

  // Whether a live process has yet to look at a message that was due by then.
  bool has_left_unread(ProcessId receiver, Time since) const;

 private:
  // What the messages of one id that are held have in common.
  struct Queue {
    Time last_due{};
    uint32_t length = 0;
  };

  bool survives_rules(Message& message, Direction direction);
  void replace(const Message& message, Message verdict);
  Duration scheduled_delay(const Message& message);
  void log(const Message& message, DropReason silence);
  void post(const Message& message);
  void hold(const Message& message);

  Process& process_;
  net::Mailbox<Message> mailbox_;
  uint64_t sent_ = 0;
  std::multimap<Time, Message> held_;
  std::map<std::pair<uint32_t, uint64_t>, Queue> queues_;  // by the sender's End
};

}  // namespace sv::sim::cm
