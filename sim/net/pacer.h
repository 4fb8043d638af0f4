// Makes a QP's messages take the time that its ports' rates and delays give them. A message then
// travels as on any link, all at once, when its last byte is due.
#pragma once

#include <optional>

#include "sim/fabric/fabric.h"

namespace sv::sim::net {

class Pacer {
 public:
  struct Message {
    uint32_t id;  // differs from that of the one before
    Time posted_at;
    PortId from;               // of its payload, which for a READ is the responder
    std::optional<PortId> to;  // none: no one port
    uint32_t bytes;
    bool is_reliable;
    bool is_fetched;
  };

  explicit Pacer(Fabric& fabric) : fabric_(fabric) {}

  // When to ask again; a time that has passed if the message may go. None if it has found the queue
  // of its receiver's port full, and is lost.
  std::optional<Time> next_step(const Message& message, Time now);
  void reset() { id_.reset(); }

 private:
  Fabric& fabric_;
  std::optional<uint32_t> id_;
  uint32_t bytes_left_ = 0;
  Time passed_at_{};  // when all that came before has left
};

}  // namespace sv::sim::net
