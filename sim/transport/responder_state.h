// What a responder keeps from one packet to the next. All zeros is a new QP's.
#pragma once

#include "sim/ib/packet.h"

namespace sv::sim::transport {

struct AtomicResult {
  hw::Psn psn;
  uint64_t original;
};

struct ResponderState {
  hw::Psn expected_psn;
  uint32_t msn;
  bool nak_sent;       // one NAK for each gap
  bool established;    // a packet has arrived
  bool in_message;     // its first packet has come, and not its last
  Transfer transfer;   // of that message,
  uint32_t received;   // its bytes so far,
  ib::Reth reth;       // and where they go, if it is a WRITE
  uint8_t unanswered;  // READs and atomics whose execution has been deferred
  uint32_t atomics;    // carried out so far
};

}  // namespace sv::sim::transport
