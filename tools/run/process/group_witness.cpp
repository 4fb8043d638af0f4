#include "tools/run/process/group_witness.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstring>

namespace sv::tools {
namespace {

namespace os = sim::os;

[[noreturn]] void bear_witness(int socket, size_t command_line_size) {
  // What is meant for us by name, as pkill's signal is, must not reach it.
  prctl(PR_SET_NAME, "group-witness");
  std::memset(program_invocation_name, 0, command_line_size);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  for (char signal = 0; os::call(SYS_read, socket, &signal, 1) == 1;) {
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, signal);
    const timespec no_time{};
    const bool has_had = sigtimedwait(&wanted, nullptr, &no_time) == signal;
    os::call(SYS_write, socket, &has_had, 1);
  }
  _exit(0);
}

}  // namespace

GroupWitness::GroupWitness() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) return;
  socket_ = os::Descriptor(ends[0]);
  const os::Descriptor far_end(ends[1]);
  const size_t size = os::read_file("/proc/self/cmdline").value_or("").size();
  // As fork(), but with no SIGCHLD at its end, so that only a wait with __WCLONE sees it.
  pid_ = static_cast<pid_t>(os::call(SYS_clone, 0, 0, 0, 0, 0));
  if (pid_ != 0) return;
  socket_ = {};
  bear_witness(far_end.get(), size);
}

GroupWitness::~GroupWitness() {
  if (pid_ <= 0) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, __WCLONE);
}

// The kernel signals the youngest of a group first, so it has had the signal before we did.
bool GroupWitness::has_had(int signal) const {
  constexpr int kPatienceMs = 1000;
  const char question = static_cast<char>(signal);
  char answer = 0;
  pollfd entry{socket_.get(), POLLIN};
  return pid_ > 0 && send(socket_.get(), &question, 1, MSG_NOSIGNAL) == 1 &&
         poll(&entry, 1, kPatienceMs) == 1 && read(socket_.get(), &answer, 1) == 1 && answer != 0;
}

}  // namespace sv::tools
