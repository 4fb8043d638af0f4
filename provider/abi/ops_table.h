#pragma once

#include <array>

#include "provider/abi/context.h"

namespace sv::provider::abi {

// struct verbs_context_ops as one release lays it out, followed by nulls.
using OpsTable = std::array<void*, 128>;
OpsTable lay_out(const Ops& ops, int release);

}  // namespace sv::provider::abi
