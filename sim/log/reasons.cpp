#include "sim/log/reasons.h"

#include "sim/config/names.h"

namespace sv::sim {

std::string_view describe(DropReason reason) {
  static constexpr auto kReasons = std::to_array<std::string_view>({
      "the answer was lost or late",
      "its address is not on this fabric, or cannot be reached from its port",
      "the peer has no QP of that number: it was destroyed, or its process has gone",
      "the peer's process has exited or been killed",
      "the peer's QP is not yet in RTR, or has been reset",
      "the peer's QP is in ERR",
      "the peer's QP is of another type",
      "the peer's QP is on another port than the address names",
      "the peer's QP is connected to another QP or address",
      "its Q_Key is not the one that the peer's QP has",
      "the peer had no receive posted",
      "the peer's receive is too short for it",
      "its PSN is not the one that the peer expects",
      "the peer refused it",
      "a port is down",
      "a device has failed",
      "a partition or a silent host cuts the path",
      "a rule dropped it",
      "a stopped process holds the peer's QP",
      "its GIDs are not the pair that the peer's QP is connected with",
      "path_mtu makes its packets longer than the port's MTU",
      "one end's GID is of RoCE v1 and the other's of v2",
      "the queue of its receiver's port was full",
  });
  static_assert(kReasons.size() == static_cast<size_t>(DropReason::queue_full) + 1);
  return name_in(kReasons, reason);
}

std::string_view describe(Waiting waiting) {
  static constexpr auto kReasons = std::to_array<std::string_view>({
      "the program to post or poll",
      "its turn in the schedule",
      "an injected delay to end",
      "an acknowledgement",
      "the peer to post a receive",
      "earlier READs and atomics, because of a fence",
      "earlier READs and atomics, because of max_rd_atomic",
      "the peer to catch up",
      "the QP to leave SQD",
      "a message from its peer, since on iWARP the side that connected sends first",
      "its turn on a link with a rate or a delay",
  });
  static_assert(kReasons.size() == static_cast<size_t>(Waiting::link) + 1);
  return name_in(kReasons, waiting);
}

}  // namespace sv::sim
