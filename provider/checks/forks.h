// Before Linux 5.12 a fork can leave a region's pages to the child, so that the parent and the
// device no longer see the same bytes. ibv_fork_init prevents that.
#pragma once

#include <memory>

#include "sim/process/process.h"

namespace sv::provider {

// For a region that pins its pages. Under `--check`, where the kernel needs ibv_fork_init and has
// not had it, a fork is a finding for as long as the result is kept.
std::shared_ptr<void> watch_forks(sim::Process& process, const sim::Behaviour& behaviour);

}  // namespace sv::provider
