// The kernel's structs as bytes, and back.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

namespace sv::provider::cm {

template <class T>
std::span<const std::byte> bytes_of(const T& value) {
  return std::as_bytes(std::span(&value, 1));
}

template <class T>
std::span<std::byte> room_of(T& value) {
  return std::as_writable_bytes(std::span(&value, 1));
}

// What is missing from the end reads as zero.
template <class T>
T from_bytes(std::span<const std::byte> bytes) {
  T value{};
  std::ranges::copy(bytes.first(std::min(bytes.size(), sizeof value)), room_of(value).begin());
  return value;
}

}  // namespace sv::provider::cm
