#include "tools/run/process/daemon.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstring>

#include "sim/os/system.h"
#include "tools/cli/error.h"

namespace sv::tools {
namespace {

namespace os = sim::os;

// It gets a NUL once all is ready, or else why it is not.
constexpr int kReport = 3;

void detach(const char* name, int report) {
  prctl(PR_SET_NAME, name);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  dup2(report, kReport);
  close_range(kReport + 1, ~0U, 0);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
    dup2(os::open("/dev/null", O_RDWR).get(), stream);
  os::call(SYS_chdir, "/");
}

}  // namespace

void start_daemon(const char* name,
                  const std::function<void(const std::function<void()>& ready)>& serve) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw system_error("cannot make a pipe");
  const os::Descriptor reader(ends[0]);
  const pid_t between = fork();
  if (between == 0) {
    if (setsid() < 0 || fork() != 0) _exit(0);
    detach(name, ends[1]);
    os::Descriptor report(kReport);
    try {
      serve([&] {
        os::call(SYS_write, report.get(), "", 1);
        report = {};
      });
    } catch (const std::exception& failure) {
      os::call(SYS_write, report.get(), failure.what(), std::strlen(failure.what()));
    }
    _exit(0);
  }
  close(ends[1]);
  if (between > 0) waitpid(between, nullptr, 0);
  std::array<char, 512> answer{};
  const ssize_t size = read(reader.get(), answer.data(), answer.size() - 1);
  if (size != 1) throw Error(size > 0 ? answer.data() : "cannot start a process");
}

}  // namespace sv::tools
