// Frames that are on their way, in shared memory, where they outlive their senders.
#pragma once

#include "sim/process/process.h"

namespace sv::sim::net {

// Who takes a frame at its receiver: the data path, or the connection manager.
enum class Channel : uint8_t { data, gsi };

struct ArrivedFrame {
  Time due;
  std::vector<std::byte> bytes;
};

// Wakes the receiver and gives the frame's slot, or none if there is no room. A sender that
// `keeps_custody` means to deliver it itself, and must withdraw or release it: the receiver gets
// it only after that release, or the sender's death.
std::optional<uint32_t> post_frame(Process& sender, Channel channel, ProcessId receiver, Time due,
                                   std::span<const std::byte> bytes, bool keeps_custody = false);
void withdraw_frame(Process& sender, uint32_t slot);
void release_frame(Process& sender, uint32_t slot);

struct Collection {
  std::vector<ArrivedFrame> frames;  // due or not, in the order of their posting
  Time next_in_custody = kNever;     // when to look again, in case a sender dies
};
// For one thread at a time.
Collection collect_frames(Process& receiver, Channel channel);

// When the first of the frames that a receiver has not collected was due; kNever if there is none.
Time first_uncollected(const Fabric& fabric, ProcessId receiver, Channel channel);

// Takes memory for the first frames now, so that a later shortage does not stop all traffic.
// Throws sim::Error.
void reserve_frames(Fabric& fabric);
// Gives back the memory of the others that are free.
void trim_frames(Process& process);

}  // namespace sv::sim::net
