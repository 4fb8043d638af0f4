// Questions about this process's address space, answered without a risk of SIGSEGV.
#pragma once

#include <cstdint>

namespace sv::sim::os {

// Whether it is all mapped, with any rights: one quick system call.
bool is_mapped(uint64_t address, uint64_t length);

// True if it is small, and its pages are now there to be read, or written.
bool fault_in(uint64_t address, uint64_t length, bool writing);

// Whether it can all be read, or written. A small range is faulted in, as pinning would do; a
// large one is not touched.
bool is_accessible(uint64_t address, uint64_t length, bool writing);

// Whether /proc numbers processes as our PID namespace does.
bool has_own_proc();

}  // namespace sv::sim::os
