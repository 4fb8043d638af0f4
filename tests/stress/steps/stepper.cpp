#include "stepper.h"

#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <map>

#include "memory.h"
#include "require.h"

namespace sv::stress {
namespace {

// Ignored by a process that nobody traces any more.
constexpr int kMark = SIGURG;
constexpr uint64_t kVdsoBytes = 8 << 10;

// The pages of the fabric that are in use, and a copy of them.
class FabricCopy {
 public:
  FabricCopy() {
    const int file = open(fabric_file().c_str(), O_RDONLY | O_CLOEXEC);
    size_ = lseek(file, 0, SEEK_END);
    live_ = static_cast<uint8_t*>(mmap(nullptr, size_, PROT_READ, MAP_SHARED, file, 0));
    require(live_ != MAP_FAILED, "cannot map the fabric");
    for (off_t start = 0, end = 0; (start = lseek(file, end, SEEK_DATA)) >= 0;) {
      end = lseek(file, start, SEEK_HOLE);
      extents_.push_back({live_ + start, {live_ + start, live_ + end}});
    }
    close(file);
  }
  FabricCopy(const FabricCopy&) = delete;
  FabricCopy& operator=(const FabricCopy&) = delete;
  ~FabricCopy() { munmap(live_, size_); }

  // Whether there was anything to copy.
  bool refresh() {
    bool differs = false;
    for (auto& [live, copy] : extents_) {
      if (std::memcmp(copy.data(), live, copy.size()) == 0) continue;
      std::memcpy(copy.data(), live, copy.size());
      differs = true;
    }
    return differs;
  }

 private:
  struct Extent {
    const uint8_t* live;
    std::vector<uint8_t> copy;
  };

  uint8_t* live_;
  size_t size_;
  std::vector<Extent> extents_;
};

#ifdef __x86_64__
uint64_t next_instruction(pid_t pid) {
  return ptrace(PTRACE_PEEKUSER, pid, offsetof(user, regs.rip), nullptr);
}

// In a debug register, which no other thread meets. Single steps are too slow in a virtual machine.
bool set_breakpoint(pid_t pid, uint64_t address) {
  return ptrace(PTRACE_POKEUSER, pid, offsetof(user, u_debugreg[0]), address) == 0 &&
         ptrace(PTRACE_POKEUSER, pid, offsetof(user, u_debugreg[7]), address != 0 ? 1L : 0L) == 0;
}
#else
uint64_t next_instruction(pid_t /*pid*/) { return 0; }
bool set_breakpoint(pid_t /*pid*/, uint64_t /*address*/) { return false; }
#endif

int await_signal(pid_t pid) {
  int status = 0;
  waitpid(pid, &status, 0);
  require(WIFSTOPPED(status), "the traced process has ended");
  return WSTOPSIG(status);
}

}  // namespace

void run_marked(const fixture::Line& line, const std::function<void()>& code) {
  const pid_t self = getpid();
  line.signal();
  line.await();
  syscall(SYS_tgkill, self, self, kMark);
  code();
  syscall(SYS_tgkill, self, self, kMark);
}

bool Stepper::is_possible() {
  const fixture::PeerProcess child([](const fixture::Line& /*line*/) { return pause() == 0; });
  child.stop();
  return ptrace(PTRACE_SEIZE, child.pid(), nullptr, nullptr) == 0 &&
         await_signal(child.pid()) != 0 &&
         set_breakpoint(child.pid(), reinterpret_cast<uint64_t>(&run_marked));
}

Stepper::Stepper(fixture::PeerProcess& process) : process_(process) {
  process.line().await();
  require(ptrace(PTRACE_SEIZE, process.pid(), nullptr, nullptr) == 0, "cannot trace the process");
  process.line().signal();
  require(await_signal(process.pid()) == kMark, "the process did not reach its mark");
}

// False at the second mark.
bool Stepper::go_on(bool one_step) const {
  int signal = 0;
  do {
    ptrace(one_step ? PTRACE_SINGLESTEP : PTRACE_CONT, process_.pid(), nullptr, nullptr);
    signal = await_signal(process_.pid());
  } while (signal == SIGWINCH);  // a traced process stops even when its terminal is resized
  require(signal == SIGTRAP || signal == kMark, "the process got signal ", signal);
  return signal == SIGTRAP;
}

std::vector<Moment> Stepper::find_moments(bool wants_all) const {
  FabricCopy fabric;
  std::map<uint64_t, uint32_t> passes;
  std::vector<Moment> moments;
  Moment before{};
  while (go_on(true)) {
    const uint64_t address = next_instruction(process_.pid());
    if (address == before.address) continue;  // a string instruction stops at each element
    // Reading the clock starts again at each tick, and would never end if we compared at each step.
    if (address - getauxval(AT_SYSINFO_EHDR) < kVdsoBytes) continue;
    const Moment now{before.step + 1, address, passes[address]++};
    const bool has_changed = fabric.refresh();
    if (has_changed && before.step > (moments.empty() ? 0 : moments.back().step)) {
      moments.push_back(before);
    }
    if (has_changed || (wants_all && now.earlier_passes == 0)) moments.push_back(now);
    before = now;
  }
  return moments;
}

void Stepper::run_to(const Moment& moment) const {
  require(set_breakpoint(process_.pid(), moment.address), "cannot set a breakpoint");
  for (uint32_t pass = 0; pass <= moment.earlier_passes && go_on(false);) ++pass;
  set_breakpoint(process_.pid(), 0);
}

void Stepper::kill_at(const Moment& moment) const {
  run_to(moment);
  process_.kill();
}

// The signal is pending before the process is let go, so it runs no further.
void Stepper::stop_at(const Moment& moment) const {
  run_to(moment);
  ::kill(process_.pid(), SIGSTOP);
  ptrace(PTRACE_DETACH, process_.pid(), nullptr, nullptr);
  process_.stop();
}

}  // namespace sv::stress
