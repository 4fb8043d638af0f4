#pragma once

namespace sv::provider::abi {

// Offers our devices to libibverbs, once. It does nothing while no libibverbs is loaded.
void register_driver();

// For when libibverbs is known to be at work: says so if it is not a library that we can find.
void require_shared_library();

}  // namespace sv::provider::abi
