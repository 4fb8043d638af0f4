// The two ends of a connection that disagree.
#pragma once

#include "sim/fabric/contexts.h"
#include "sim/process/process.h"

namespace sv::provider {

// While connecting, a peer that has carried traffic may be about to be reset, and is let be. By the
// first post it must agree.
enum class Moment : uint8_t { connecting, first_post };

void compare_with_peer(sim::Process& process, const sim::QpContext& qp, Moment moment);

}  // namespace sv::provider
