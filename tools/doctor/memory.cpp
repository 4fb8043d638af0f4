// Room for fabrics, and the ways into another process's memory.
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/statvfs.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <functional>

#include "sim/os/text.h"
#include "tools/cli/error.h"
#include "tools/doctor/examinations.h"
#include "tools/run/fabrics/store.h"

namespace sv::tools {
namespace {

using Level = Diagnosis::Level;
using sim::concat;
using sim::os::Descriptor;

pid_t fork_with(const std::function<int()>& body) {
  const pid_t pid = fork();
  if (pid < 0) throw system_error("cannot fork");
  if (pid == 0) _exit(body());
  return pid;
}

// As in a run: one child writes to its sibling, which admits all that descend from their parent.
// Gives the errno, or 128 + the signal if a filter killed the writer.
int try_direct_write() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) != 0) throw system_error("socketpair");
  Descriptor ours(ends[0]);
  const Descriptor theirs(ends[1]);
  char byte = 0;
  const pid_t target = fork_with([&] {
    ours = {};
    prctl(PR_SET_PTRACER, getppid(), 0, 0, 0);
    return write(theirs.get(), &byte, 1) == 1 && read(theirs.get(), &byte, 1) == 0 ? 0 : 1;
  });
  const pid_t writer = fork_with([&] {
    const iovec place{&byte, 1};
    if (read(ours.get(), &byte, 1) != 1) return EIO;
    return process_vm_writev(target, &place, 1, &place, 1, 0) == 1 ? 0 : errno;
  });
  int status = 0;
  waitpid(writer, &status, 0);
  ours = {};
  waitpid(target, nullptr, 0);
  return WIFSIGNALED(status) ? kExitSignalBase + WTERMSIG(status) : WEXITSTATUS(status);
}

bool can_write_own_memory_file() {
  const char one = 1;
  volatile char byte = 0;
  const Descriptor file = sim::os::open("/proc/self/mem", O_RDWR);
  return file && pwrite(file.get(), &one, 1, reinterpret_cast<off_t>(&byte)) == 1 && byte == one;
}

}  // namespace

Diagnosis examine_shared_memory() {
  constexpr uint64_t kTooLittle = 4;
  constexpr uint64_t kLittle = 32;
  const std::string folder = store_folder();
  struct statvfs space {};
  if (statvfs(folder.c_str(), &space) != 0) throw system_error("cannot examine " + folder);
  const uint64_t mebibytes = uint64_t{space.f_bavail} * space.f_frsize >> 20;
  const std::string found = concat(mebibytes, " MiB free in ", folder);
  if (mebibytes >= kLittle) return {Level::ok, found};
  return {mebibytes < kTooLittle ? Level::problem : Level::warning, found,
          concat("enlarge it (docker run --shm-size=1g), or set ", kStoreVariable,
                 " to a folder with more room")};
}

Diagnosis examine_peer_memory() {
  const int failure = try_direct_write();
  if (failure == 0) {
    const bool has_yama = sim::os::read_file("/proc/sys/kernel/yama/ptrace_scope") == "1\n";
    return {Level::ok, has_yama ? "by process_vm_writev within a run; Yama makes separate runs use "
                                  "/proc/PID/mem, which is slower for large messages"
                                : "by process_vm_writev"};
  }
  const std::string remedy =
      "allow process_vm_writev and process_vm_readv in the seccomp profile (docker run "
      "--cap-add=SYS_PTRACE), and set kernel.yama.ptrace_scope to 1 or 0";
  if (failure > kExitSignalBase) {
    return {Level::problem, "a process that calls process_vm_writev is killed",
            "set SHADOWVERBS_PEER_MEMORY=file, or " + remedy};
  }
  const std::string refused = "process_vm_writev is refused (" + sim::os::describe(failure) + ")";
  if (!can_write_own_memory_file()) {
    return {Level::problem, refused + ", and so is /proc/self/mem", "mount /proc, or " + remedy};
  }
  return {Level::warning, "by /proc/PID/mem, which is slower for large messages: " + refused,
          remedy};
}

}  // namespace sv::tools
