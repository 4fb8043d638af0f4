// A packet as bytes, from its BTH to its pad. It is one packet, never a train.
#pragma once

#include <optional>
#include <vector>

#include "sim/ib/packet.h"

namespace sv::sim::ib {

using Bytes = std::vector<std::byte>;

inline constexpr uint32_t kBthBytes = 12;
inline constexpr uint32_t kIcrcBytes = 4;

// Appends it. Where the payload's pieces fall short of the packet's length, the rest is zeros.
void encode(const Packet& packet, Bytes& bytes);
// The same, into room for it.
void encode(const Packet& packet, std::span<std::byte> bytes);
uint32_t encoded_size(const Packet& packet);

// None if it is malformed. The packet's payload is `payload`, which is made to point into `bytes`.
std::optional<Packet> decode(std::span<const std::byte> bytes, iovec& payload);

}  // namespace sv::sim::ib
