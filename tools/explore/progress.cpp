#include "tools/explore/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "sim/os/text.h"
#include "tools/report/formats/text.h"

namespace sv::tools {

Progress::Progress() {
  const char* const terminal = std::getenv("TERM");
  winsize size{};
  if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0) return;
  if (terminal == nullptr || std::string_view(terminal) != "dumb") {
    columns_ = size.ws_col != 0 ? size.ws_col : 80;
  }
}

void Progress::erase() const {
  if (columns_ != 0) std::fputs("\r\033[K", stderr);
}

void Progress::show(size_t done, size_t total, size_t bugs, const std::string& activity) const {
  if (columns_ == 0) return;
  constexpr size_t kWidth = 20;
  const size_t filled = kWidth * done / std::max<size_t>(total, 1);
  const std::string line =
      sim::concat("[", std::string(filled, '#'), std::string(kWidth - filled, '.'), "] ", done, "/",
                  total, ", ", counted(bugs, "bug"), "  ", printable(activity));
  erase();
  std::fputs(line.substr(0, columns_ - 1).c_str(), stderr);
}

void Progress::note(const std::string& line) const {
  erase();
  std::fprintf(stderr, "shadowverbs: %s\n", printable(line).c_str());
}

}  // namespace sv::tools
