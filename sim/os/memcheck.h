// What valgrind's Memcheck must be told. Without its header at build time, it is told nothing.
#pragma once

#include "sim/os/system.h"

#if __has_include(<valgrind/memcheck.h>)
#include <valgrind/memcheck.h>
#endif

namespace sv::sim::os {

// Its search for leaks would fault on every page of a mapping that lies beyond the file's end.
inline void hide_from_memcheck([[maybe_unused]] void* start, [[maybe_unused]] size_t bytes) {
#ifdef RUNNING_ON_VALGRIND
  VALGRIND_MAKE_MEM_NOACCESS(start, bytes);
#endif
}

inline void show_to_memcheck([[maybe_unused]] void* start, [[maybe_unused]] size_t bytes) {
#ifdef RUNNING_ON_VALGRIND
  VALGRIND_MAKE_MEM_DEFINED(start, bytes);
#endif
}

// For a system call that probes the program's memory, or moves its bytes as an adapter would.
template <class... Arguments>
long call_unchecked(long number, Arguments... arguments) {
#ifdef RUNNING_ON_VALGRIND
  VALGRIND_DISABLE_ERROR_REPORTING;
  const long result = call(number, arguments...);
  VALGRIND_ENABLE_ERROR_REPORTING;
  return result;
#else
  return call(number, arguments...);
#endif
}

inline bool is_under_valgrind() {
#ifdef RUNNING_ON_VALGRIND
  return RUNNING_ON_VALGRIND != 0;
#else
  return false;
#endif
}

}  // namespace sv::sim::os
