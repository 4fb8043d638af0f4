#include "tools/run/process/outlet.h"

#include <fcntl.h>
#include <poll.h>

#include <climits>

#include "sim/os/system.h"

namespace sv::tools {

bool is_writable(int descriptor, int patience_ms) {
  pollfd entry{descriptor, POLLOUT};
  return poll(&entry, 1, patience_ms) > 0;
}

void Outlet::put(int destination, std::string text) {
  if (!text.empty()) backlog_.emplace_back(destination, std::move(text));
  flush();
}

void Outlet::flush() {
  while (is_backed_up() && is_writable(awaited())) {
    auto& [destination, text] = backlog_.front();
    const ssize_t written =
        write(destination, text.data(), std::min<size_t>(text.size(), PIPE_BUF));
    if (written < 0 && (errno == EAGAIN || errno == EINTR)) return;
    if (written < 0) broken_.insert(destination);
    text.erase(0, written < 0 ? text.size() : written);
    if (text.empty()) backlog_.pop_front();
  }
}

void Outlet::abandon_stalled() {
  constexpr int kPatienceMs = 1000;
  for (const int stream : {awaited(), STDERR_FILENO}) {
    if (stream < 0 || is_writable(stream, kPatienceMs)) continue;
    dup2(sim::os::open("/dev/null", O_WRONLY).get(), stream);
  }
  flush();
}

}  // namespace sv::tools
