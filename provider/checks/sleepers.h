// Threads that sleep in poll or epoll_wait on a completion channel. They are judged only once they
// have slept for a second, so that a wait costs little.
#pragma once

#include <poll.h>

#include "sim/process/process.h"

namespace sv::provider {

// Sleepers are watched for as long as the result is kept.
std::shared_ptr<sim::Process::Hook> watch_sleepers(sim::Process& process);

// See WatchHooks::sleeping.
std::atomic<int64_t>* note_sleep(const pollfd* descriptors, nfds_t count, int epoll);

}  // namespace sv::provider
