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

}  // namespace sv::provider::cm
