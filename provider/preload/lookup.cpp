// The other calls that take a path: listing, testing and resolving.
#include <dirent.h>
#include <glob.h>
#include <sys/stat.h>

#include "provider/preload/interpose.h"
#include "provider/preload/paths.h"

namespace sv::preload {
namespace {

template <class Resolve>
char* resolve_path(const char* path, const Resolve& resolve) {
  if (!may_be_served(path)) return resolve(path);
  return with_target(AT_FDCWD, path, [&](const Target& target) {
    char* const resolved = resolve(target.path());
    if (resolved != nullptr && target.was_renamed()) restore_name(resolved);
    return resolved;
  });
}

// glob() reads folders by libc's inner names, which cannot be interposed.
template <class Found, class Glob>
int glob_path(const char* pattern, int flags, Found* found, const Glob& glob) {
  if (!may_be_served(pattern) || (flags & GLOB_ALTDIRFUNC)) return glob(pattern);
  return with_target(AT_FDCWD, pattern, [&](const Target& target) {
    const size_t before = flags & GLOB_APPEND ? found->gl_pathc : 0;
    const int result = glob(target.path());
    if (result != 0 || !target.was_renamed()) return result;
    char** const paths = found->gl_pathv + (flags & GLOB_DOOFFS ? found->gl_offs : 0);
    for (size_t index = before; index < found->gl_pathc; ++index) restore_name(paths[index]);
    return result;
  });
}

}  // namespace

// The body of a function that only needs `path`, which is relative to `folder`, replaced.
#define SV_REDIRECT(folder, call)                                          \
  {                                                                        \
    return redirect(folder, path, [&](const char* real) { return call; }); \
  }

// clang-format off
SV_INTERPOSE(int, access, const char* path, int mode)
    SV_REDIRECT(AT_FDCWD, next_access()(real, mode))
SV_INTERPOSE(int, eaccess, const char* path, int mode)
    SV_REDIRECT(AT_FDCWD, next_eaccess()(real, mode))
SV_INTERPOSE(int, euidaccess, const char* path, int mode)
    SV_REDIRECT(AT_FDCWD, next_euidaccess()(real, mode))
SV_INTERPOSE(int, faccessat, int folder, const char* path, int mode, int flags)
    SV_REDIRECT(folder, next_faccessat()(folder, real, mode, flags))
SV_INTERPOSE(int, chdir, const char* path)
    SV_REDIRECT(AT_FDCWD, next_chdir()(real))
SV_INTERPOSE(DIR*, opendir, const char* path)
    SV_REDIRECT(AT_FDCWD, next_opendir()(real))
SV_INTERPOSE(ssize_t, readlink, const char* path, char* text, size_t size)
    SV_REDIRECT(AT_FDCWD, next_readlink()(real, text, size))
SV_INTERPOSE(ssize_t, __readlink_chk, const char* path, char* text, size_t size, size_t room)
    SV_REDIRECT(AT_FDCWD, next___readlink_chk()(real, text, size, room))
SV_INTERPOSE(ssize_t, readlinkat, int folder, const char* path, char* text, size_t size)
    SV_REDIRECT(folder, next_readlinkat()(folder, real, text, size))
SV_INTERPOSE(ssize_t, getxattr, const char* path, const char* name, void* value, size_t size)
    SV_REDIRECT(AT_FDCWD, next_getxattr()(real, name, value, size))
SV_INTERPOSE(ssize_t, lgetxattr, const char* path, const char* name, void* value, size_t size)
    SV_REDIRECT(AT_FDCWD, next_lgetxattr()(real, name, value, size))
SV_INTERPOSE(ssize_t, listxattr, const char* path, char* names, size_t size)
    SV_REDIRECT(AT_FDCWD, next_listxattr()(real, names, size))
SV_INTERPOSE(ssize_t, llistxattr, const char* path, char* names, size_t size)
    SV_REDIRECT(AT_FDCWD, next_llistxattr()(real, names, size))

SV_INTERPOSE(char*, realpath, const char* path, char* resolved) {
  return resolve_path(path, [&](const char* real) { return next_realpath()(real, resolved); });
}
// clang-format on

SV_INTERPOSE(char*, __realpath_chk, const char* path, char* resolved, size_t room) {
  return resolve_path(
      path, [&](const char* real) { return next___realpath_chk()(real, resolved, room); });
}

SV_INTERPOSE(char*, canonicalize_file_name, const char* path) {
  return resolve_path(path, [](const char* real) { return next_canonicalize_file_name()(real); });
}

SV_INTERPOSE(int, glob, const char* pattern, int flags, void* on_error, glob_t* found) {
  return glob_path(pattern, flags, found,
                   [&](const char* real) { return next_glob()(real, flags, on_error, found); });
}

SV_INTERPOSE(int, glob64, const char* pattern, int flags, void* on_error, glob64_t* found) {
  return glob_path(pattern, flags, found,
                   [&](const char* real) { return next_glob64()(real, flags, on_error, found); });
}

}  // namespace sv::preload
