// What travels beside a request, and beside its response.
#pragma once

#include "sim/process/rule_set.h"
#include "sim/transport/responder.h"

namespace sv::sim::net {

// When the responder is to touch memory. A request that it defers is checked and takes its PSN, and
// comes a second time, as `resume`, to be carried out and answered.
enum class Execution : uint8_t {
  now,
  defer,
  defer_if_relaxed,  // if its region allows relaxed ordering
  after_completion,  // deferred, and its sender does not wait for the answer
  resume,
};

// The transport sees none of it.
struct Envelope {
  // As the lower headers would have them.
  hw::Path path{};
  PortId source_port;
  hw::Qpn source;
  std::optional<IpAddress> remote_source;  // of a request that has come over the wire
  bool leaves_host = false;                // it is to go over the wire

  // Of the WR, for rules and logs.
  hw::Opcode opcode{};
  bool signaled = false;
  uint32_t message_length = 0;
  uint64_t wr_id = 0;
  const ArmedRule* refusal = nullptr;  // the target's device is to refuse it, with that status

  // For delivery through shared memory.
  bool patient = false;  // would rather wait a moment for a receive than be refused
  bool careful = false;  // its memory may be unmapped, so only the kernel may touch it
  Execution execution{};
  PieceList landing;  // room for a READ's answer
};

// One that is `busy` is to be sent again, after `pause` if there is one.
struct Reply : transport::Outcome {
  bool local_fault = false;  // the sender's own memory is not mapped
  bool is_relaxed = false;   // of a deferred WRITE: its region allows relaxed ordering
  Duration pause{};
};

// How long a request that finds the responder busy pauses, and for how long it keeps trying.
inline constexpr Duration kBusyPause = std::chrono::microseconds(100);
inline constexpr Duration kBusyLimit = std::chrono::seconds(1);

}  // namespace sv::sim::net
