// Opening device nodes and sysfs files.
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdarg>
#include <cstdio>

#include "provider/preload/interpose.h"
#include "provider/preload/kernel.h"
#include "provider/preload/paths.h"

namespace sv::preload {
namespace {

int open_node(dev_t number, int flags) {
  const auto* const hooks = load_kernel();
  return as_libc_result(hooks != nullptr ? hooks->open_node(number, flags) : -ENODEV);
}

// Linux opens the attributes of an empty GID slot, and fails each read with EINVAL. So it does with
// an epoll descriptor, however libc comes to read it.
void spoil_if_empty(const Target& target, int descriptor) {
  struct stat status {};
  if (descriptor < 0 || !target.is_gid_attribute() || fstat(descriptor, &status) != 0) return;
  if (!S_ISREG(status.st_mode) || status.st_size != 0) return;
  const int saved = errno;
  if (const int unreadable = epoll_create1(EPOLL_CLOEXEC); unreadable >= 0) {
    dup3(unreadable, descriptor, fcntl(descriptor, F_GETFD) == FD_CLOEXEC ? O_CLOEXEC : 0);
    syscall(SYS_close, unreadable);
  }
  errno = saved;
}

template <class Open>
int open_path(int folder, const char* path, int flags, const Open& open) {
  if (!may_be_served(path)) return open(path);
  return with_target(folder, path, [&](const Target& target) {
    if (flags & (O_PATH | O_DIRECTORY)) return open(target.path());
    if (const dev_t number = target.node()) return open_node(number, flags);
    target.refresh();
    const int descriptor = open(target.path());
    spoil_if_empty(target, descriptor);
    return descriptor;
  });
}

template <class Open>
FILE* open_stream(const char* path, const Open& open) {
  if (!may_be_served(path)) return open(path);
  return with_target(AT_FDCWD, path, [&](const Target& target) {
    target.refresh();
    FILE* const stream = open(target.path());
    if (stream != nullptr) spoil_if_empty(target, fileno(stream));
    return stream;
  });
}

bool has_mode(int flags) { return (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE; }

}  // namespace

#define SV_TAKE_MODE                                              \
  va_list rest;                                                   \
  va_start(rest, flags);                                          \
  const mode_t mode = has_mode(flags) ? va_arg(rest, mode_t) : 0; \
  va_end(rest)

// Each function comes plain and with "64", and the fortified ones end in "_2".
#define SV_OPEN_FAMILY(size)                                                                    \
  SV_INTERPOSE(int, open##size, const char* path, int flags, ...) {                             \
    SV_TAKE_MODE;                                                                               \
    return open_path(AT_FDCWD, path, flags,                                                     \
                     [&](const char* real) { return next_open##size()(real, flags, mode); });   \
  }                                                                                             \
  SV_INTERPOSE(int, openat##size, int folder, const char* path, int flags, ...) {               \
    SV_TAKE_MODE;                                                                               \
    return open_path(folder, path, flags, [&](const char* real) {                               \
      return next_openat##size()(folder, real, flags, mode);                                    \
    });                                                                                         \
  }                                                                                             \
  SV_INTERPOSE(int, __open##size##_2, const char* path, int flags) {                            \
    return open_path(AT_FDCWD, path, flags,                                                     \
                     [&](const char* real) { return next___open##size##_2()(real, flags); });   \
  }                                                                                             \
  SV_INTERPOSE(int, __openat##size##_2, int folder, const char* path, int flags) {              \
    return open_path(folder, path, flags, [&](const char* real) {                               \
      return next___openat##size##_2()(folder, real, flags);                                    \
    });                                                                                         \
  }                                                                                             \
  SV_INTERPOSE(FILE*, fopen##size, const char* path, const char* mode) {                        \
    return open_stream(path, [&](const char* real) { return next_fopen##size()(real, mode); }); \
  }                                                                                             \
  SV_INTERPOSE(FILE*, freopen##size, const char* path, const char* mode, FILE* stream) {        \
    return open_stream(                                                                         \
        path, [&](const char* real) { return next_freopen##size()(real, mode, stream); });      \
  }
SV_OPEN_FAMILY()
SV_OPEN_FAMILY(64)

}  // namespace sv::preload
