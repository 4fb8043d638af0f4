#pragma once

#include <cstdint>

namespace sv::sim {

// The call by which a program lets go of pages.
enum class Release : uint8_t { munmap, madvise, mmap, mremap, shmdt, brk, free, realloc };

}  // namespace sv::sim
