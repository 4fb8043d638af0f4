// A program that is started without this library has no device, and nobody in it can say why. So
// its starter leaves its name in the fabric's folder, for `run` to tell if the run fails. This may
// be a vfork child, so it allocates nothing.
#include <spawn.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>

#include "provider/preload/interpose.h"
#include "provider/preload/paths.h"
#include "sim/sysfs/layout.h"

namespace sv::preload {
namespace {

using Strings = char* const*;

bool preloads_us(Strings environment) {
  for (; environment != nullptr && *environment != nullptr; ++environment) {
    if (std::string_view(*environment).starts_with("LD_PRELOAD=") &&
        std::strstr(*environment, "libshadowverbs-preload") != nullptr) {
      return true;
    }
  }
  return false;
}

bool is_setuid(const char* program) {
  struct stat status {};
  return syscall(SYS_newfstatat, AT_FDCWD, program, &status, 0) == 0 &&
         (status.st_mode & S_ISUID) != 0 && status.st_uid != getuid();
}

__attribute__((noinline)) void note_if_unserved(const char* program, Strings environment) {
  if (!has_fabric() || program == nullptr) return;
  const int saved = errno;
  if (!preloads_us(environment) || is_setuid(program)) {
    const char* const slash = std::strrchr(program, '/');
    char path[PATH_MAX]{};
    if (append(path, fabric_folder()) && append(path, "/") &&
        append(path, sim::sysfs::kUnservedPrefix) &&
        append(path, slash != nullptr ? slash + 1 : program)) {
      syscall(SYS_mknodat, AT_FDCWD, path, S_IFREG | S_IRUSR, 0);
    }
  }
  errno = saved;
}

}  // namespace

#define SV_EXEC(name)                                                                       \
  SV_INTERPOSE(int, name, const char* program, Strings arguments) {                         \
    note_if_unserved(program, environ);                                                     \
    return next_##name()(program, arguments);                                               \
  }                                                                                         \
  SV_INTERPOSE(int, name##e, const char* program, Strings arguments, Strings environment) { \
    note_if_unserved(program, environment);                                                 \
    return next_##name##e()(program, arguments, environment);                               \
  }
SV_EXEC(execv)
SV_EXEC(execvp)

#define SV_SPAWN(name)                                                                 \
  SV_INTERPOSE(int, name, pid_t* child, const char* program, const void* actions,      \
               const void* attributes, Strings arguments, Strings environment) {       \
    note_if_unserved(program, environment);                                            \
    return next_##name()(child, program, actions, attributes, arguments, environment); \
  }
SV_SPAWN(posix_spawn)
SV_SPAWN(posix_spawnp)

}  // namespace sv::preload
