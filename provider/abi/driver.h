#pragma once

namespace sv::provider::abi {

// Offers our devices to libibverbs, once. It does nothing while no libibverbs is loaded.
void register_driver();

}  // namespace sv::provider::abi
