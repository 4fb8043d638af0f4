// Enough of a buffer's content to tell later whether it has changed, and where.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

namespace sv::provider {

struct Change {
  size_t last;       // the first byte that differs is this one at the latest
  std::string text;  // "byte 3 was 00 and became 01"
};

class Snapshot {
 public:
  static constexpr size_t kMostRead = 64 << 10;

  explicit Snapshot(std::span<const std::byte> bytes);

  // Of the same buffer.
  std::optional<Change> change_in(std::span<const std::byte> bytes) const;

 private:
  Change change_in_head(std::span<const std::byte> bytes) const;

  std::array<std::byte, 64> head_;
  std::array<uint32_t, 8> parts_;  // digests of the rest
};

}  // namespace sv::provider
