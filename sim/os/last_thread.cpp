#include "sim/os/last_thread.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <csignal>
#include <cstdlib>
#include <thread>

#include "sim/os/system.h"

namespace sv::sim::os {

void exit_if_alone() {
  // The folder's own two, the caller's, and the first thread's, which stays until all have ended.
  constexpr nlink_t kLinksWhenAlone = 4;
  struct stat tasks {};
  char letter = 0;
  const bool first_has_ended =
      call(SYS_readlinkat, AT_FDCWD, "/proc/self/cwd", &letter, 1) == -ENOENT;
  if (!first_has_ended || call(SYS_newfstatat, AT_FDCWD, "/proc/self/task", &tasks, 0) != 0 ||
      tasks.st_nlink != kLinksWhenAlone) {
    return;
  }
  // On another thread, since the program's exit handlers may need this one. They can be
  // interrupted, but not by a signal that came when the program should have been over.
  std::thread([] {
    sigset_t pending;
    sigpending(&pending);
    pthread_sigmask(SIG_SETMASK, &pending, nullptr);
    std::exit(0);
  }).detach();
}

}  // namespace sv::sim::os
