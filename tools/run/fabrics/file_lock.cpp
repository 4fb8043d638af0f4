#include "tools/run/fabrics/file_lock.h"

#include <fcntl.h>

#include "tools/cli/error.h"

namespace sv::tools {

FileLock::FileLock(const std::string& path, off_t byte)
    : file_(sim::os::open(path, O_RDWR | O_CREAT)), byte_(byte) {
  if (!file_) throw system_error("cannot open " + path, file_.error());
}

bool FileLock::request(int command, Mode mode) {
  const short type = mode == Mode::shared ? F_RDLCK : F_WRLCK;
  const struct flock range { .l_type = type, .l_whence = SEEK_SET, .l_start = byte_, .l_len = 1 };
  return fcntl(file_.get(), command, &range) == 0;
}

void FileLock::take(Mode mode) {
  while (!request(F_OFD_SETLKW, mode)) {
    if (errno != EINTR) throw system_error("cannot lock a fabric");
  }
}

bool FileLock::try_take(Mode mode) { return request(F_OFD_SETLK, mode); }

}  // namespace sv::tools
