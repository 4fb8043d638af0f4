// A copy that a thread does not go on with after it has lost its processor.
//
// It is a restartable sequence (rseq(2)): the kernel ends it when the thread is preempted, stopped
// or given a signal. So whoever sees the thread stopped and changes the guard knows that no more
// bytes will move.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace sv::sim::os {

// It needs x86-64 and glibc 2.35, and valgrind refuses it.
bool has_guarded_copy();

// Copies nothing unless `guard` holds `expected`. Gives the number of bytes copied.
size_t guarded_copy(void* to, const void* from, size_t length, const std::atomic<uint64_t>& guard,
                    uint64_t expected);

}  // namespace sv::sim::os
