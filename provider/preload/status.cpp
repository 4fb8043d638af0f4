// The stat family. A node's stand-in is an empty file, which is shown as a character device.
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>

#include "provider/preload/interpose.h"
#include "provider/preload/kernel.h"
#include "provider/preload/paths.h"

namespace sv::preload {
namespace {

using preload::show_as_node;

void show_as_node(struct statx* status, dev_t number) {
  status->stx_mode = kNodeMode;
  status->stx_rdev_major = major(number);
  status->stx_rdev_minor = minor(number);
}

template <class Status>
int amend_for_descriptor(int result, int descriptor, Status* status) {
  const auto* const hooks = result == 0 ? kernel_of(descriptor) : nullptr;
  const dev_t number = hooks != nullptr ? hooks->node_of(descriptor) : 0;
  if (number != 0) show_as_node(status, number);
  return result;
}

template <class Status, class Stat>
int stat_path(int folder, const char* path, Status* status, const Stat& stat) {
  if (path == nullptr || path[0] == '\0') return amend_for_descriptor(stat(path), folder, status);
  if (!may_be_served(path)) return stat(path);
  return with_target(folder, path, [&](const Target& target) {
    const int result = stat(target.path());
    if (result != 0 || target.node() == 0) return result;
    show_as_node(status, target.node());
    if (kernel() != nullptr) kernel()->node_seen();
    return result;
  });
}

template <class Status, class Stat>
int stat_file_system(const char* path, Status* status, const Stat& stat) {
  if (!may_be_served(path)) return stat(path);
  return with_target(AT_FDCWD, path, [&](const Target& target) {
    const int result = stat(target.path());
    if (result == 0 && target.is_under("/sys/")) status->f_type = SYSFS_MAGIC;
    return result;
  });
}

}  // namespace

// Programs built against glibc before 2.33 call the __x forms, with the layout's version first.
#define SV_OLD_FORM(name, ...)                               \
  SV_EXPORT int our_##name(int, __VA_ARGS__) __asm__(#name); \
  SV_EXPORT int our_##name(int, __VA_ARGS__)

#define SV_STAT_FAMILY(size)                                                                      \
  using Status##size = struct stat##size;                                                         \
  SV_INTERPOSE(int, stat##size, const char* path, Status##size* status) {                         \
    return stat_path(AT_FDCWD, path, status,                                                      \
                     [&](const char* real) { return next_stat##size()(real, status); });          \
  }                                                                                               \
  SV_INTERPOSE(int, lstat##size, const char* path, Status##size* status) {                        \
    return stat_path(AT_FDCWD, path, status,                                                      \
                     [&](const char* real) { return next_lstat##size()(real, status); });         \
  }                                                                                               \
  SV_INTERPOSE(int, fstat##size, int descriptor, Status##size* status) {                          \
    return amend_for_descriptor(next_fstat##size()(descriptor, status), descriptor, status);      \
  }                                                                                               \
  SV_INTERPOSE(int, fstatat##size, int folder, const char* path, Status##size* status,            \
               int flags) {                                                                       \
    return stat_path(folder, path, status, [&](const char* real) {                                \
      return next_fstatat##size()(folder, real, status, flags);                                   \
    });                                                                                           \
  }                                                                                               \
  SV_INTERPOSE(int, statfs##size, const char* path, struct statfs##size* status) {                \
    return stat_file_system(path, status,                                                         \
                            [&](const char* real) { return next_statfs##size()(real, status); }); \
  }                                                                                               \
  SV_INTERPOSE(int, statvfs##size, const char* path, struct statvfs##size* status) {              \
    return redirect(AT_FDCWD, path,                                                               \
                    [&](const char* real) { return next_statvfs##size()(real, status); });        \
  }                                                                                               \
  SV_OLD_FORM(__xstat##size, const char* path, Status##size* status) {                            \
    return our_stat##size(path, status);                                                          \
  }                                                                                               \
  SV_OLD_FORM(__lxstat##size, const char* path, Status##size* status) {                           \
    return our_lstat##size(path, status);                                                         \
  }                                                                                               \
  SV_OLD_FORM(__fxstat##size, int descriptor, Status##size* status) {                             \
    return our_fstat##size(descriptor, status);                                                   \
  }                                                                                               \
  SV_OLD_FORM(__fxstatat##size, int folder, const char* path, Status##size* status, int flags) {  \
    return our_fstatat##size(folder, path, status, flags);                                        \
  }
SV_STAT_FAMILY()
SV_STAT_FAMILY(64)

SV_INTERPOSE(int, statx, int folder, const char* path, int flags, unsigned mask,
             struct statx* status) {
  return stat_path(folder, path, status, [&](const char* real) {
    return next_statx()(folder, real, flags, mask, status);
  });
}

}  // namespace sv::preload
