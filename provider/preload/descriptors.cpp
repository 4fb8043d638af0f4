// Calls on descriptors. On those that are not the provider's they take no lock and make no extra
// system call, so they stay safe in signal handlers and vfork children.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdarg>

#include "provider/preload/interpose.h"
#include "provider/preload/kernel.h"

namespace sv::preload {
namespace {

int note_copy(int original, int copy) {
  if (copy < 0 || copy == original) return copy;
  if (kernel_of(original) != nullptr || kernel_of(copy) != nullptr) {
    kernel()->duplicated(original, copy);
  }
  return copy;
}

template <class Function>
int control(Function* next, int descriptor, int command, va_list rest) {
  const int result = next(descriptor, command, va_arg(rest, void*));
  return command == F_DUPFD || command == F_DUPFD_CLOEXEC ? note_copy(descriptor, result) : result;
}

}  // namespace

SV_INTERPOSE(ssize_t, read, int descriptor, void* buffer, size_t size) {
  ssize_t result = 0;
  const auto* const hooks = kernel_of(descriptor);
  if (hooks != nullptr && hooks->read(descriptor, buffer, size, &result)) {
    return as_libc_result(result);
  }
  return next_read()(descriptor, buffer, size);
}

SV_INTERPOSE(ssize_t, __read_chk, int descriptor, void* buffer, size_t size, size_t room) {
  if (size <= room && kernel_of(descriptor) != nullptr) return our_read(descriptor, buffer, size);
  return next___read_chk()(descriptor, buffer, size, room);
}

SV_INTERPOSE(ssize_t, write, int descriptor, const void* buffer, size_t size) {
  ssize_t result = 0;
  const auto* const hooks = kernel_of(descriptor);
  if (hooks != nullptr && hooks->write(descriptor, buffer, size, &result)) {
    return as_libc_result(result);
  }
  return next_write()(descriptor, buffer, size);
}

SV_INTERPOSE(int, close, int descriptor) {
  if (const auto* hooks = kernel_of(descriptor)) hooks->closing(descriptor, descriptor);
  return next_close()(descriptor);
}

SV_INTERPOSE(int, close_range, unsigned first, unsigned last, int flags) {
  // With a flag, it either closes nothing yet or closes in a table that other threads do not share.
  if (kernel() != nullptr && flags == 0) kernel()->closing(first, last);
  return next_close_range()(first, last, flags);
}

SV_INTERPOSE(void, closefrom, int first) {
  if (kernel() != nullptr) kernel()->closing(std::max(first, 0), UINT_MAX);
  next_closefrom()(first);
}

SV_INTERPOSE(int, dup, int original) { return note_copy(original, next_dup()(original)); }

SV_INTERPOSE(int, dup2, int original, int copy) {
  return note_copy(original, next_dup2()(original, copy));
}

SV_INTERPOSE(int, dup3, int original, int copy, int flags) {
  return note_copy(original, next_dup3()(original, copy, flags));
}

#define SV_FCNTL(name)                                                    \
  SV_INTERPOSE(int, name, int descriptor, int command, ...) {             \
    va_list rest;                                                         \
    va_start(rest, command);                                              \
    const int result = control(next_##name(), descriptor, command, rest); \
    va_end(rest);                                                         \
    return result;                                                        \
  }
SV_FCNTL(fcntl)
SV_FCNTL(fcntl64)

}  // namespace sv::preload
