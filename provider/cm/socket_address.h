// Socket addresses, as the kernel's rdma_cm reads and writes them.
#pragma once

#include <cstddef>
#include <span>

#include "sim/cm/endpoint.h"

namespace sv::provider::cm {

// The length that the address's family calls for; 0 if it is unknown or does not fit.
size_t address_size(std::span<const std::byte> bytes);

// Throws EINVAL if address_size() is 0.
sim::cm::Endpoint read_address(std::span<const std::byte> bytes);

// Writes what fits, and gives the full length; 0 for an endpoint with no family.
uint16_t write_address(const sim::cm::Endpoint& endpoint, std::span<std::byte> bytes);

uint64_t service_id_of(const sim::cm::Endpoint& endpoint);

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
