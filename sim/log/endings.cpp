#include "sim/log/endings.h"

#include <sys/prctl.h>
#include <unwind.h>

#include <csetjmp>

#include "sim/log/lives.h"
#include "sim/log/stack.h"
#include "sim/os/system.h"

namespace sv::sim {
namespace {

using State = Crash::State;

struct Unwinding {
  bool starts_at_signal = true;
  decltype(Crash::stack) frames{};
  size_t kept = 0;
  size_t steps = 0;
  size_t handlers = 0;  // of signals, that are running on this stack
};

// Not on the stack, which may be a small one for signals, nor in thread-local storage, whose first
// use allocates. They belong to the thread that `walker` names.
Fabric* fabric;
std::atomic<pid_t> walker;
sigjmp_buf way_out;
Unwinding walk;

_Unwind_Reason_Code step(_Unwind_Context* context, void* /*unused*/) {
  constexpr size_t kMostSteps = 256;
  int was_interrupted = 0;
  const uintptr_t address = _Unwind_GetIPInfo(context, &was_interrupted);
  if (was_interrupted != 0) ++walk.handlers;
  if ((walk.handlers != 0 || !walk.starts_at_signal) && walk.kept < walk.frames.size()) {
    if (const Frame frame = frame_at(*fabric, address)) walk.frames[walk.kept++] = frame;
  }
  return ++walk.steps < kMostSteps ? _URC_NO_REASON : _URC_END_OF_STACK;
}

// One thread's turn to walk its stack. A thread that crashes second waits a little for the first.
class Turn {
 public:
  Turn() {
    for (int tries = 0; tries < 200 && !is_ours_; ++tries) {
      pid_t nobody = 0;
      is_ours_ = walker.compare_exchange_strong(nobody, gettid());
      if (!is_ours_) os::sleep_for(std::chrono::milliseconds(1));
    }
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() {
    if (is_ours_) walker = 0;
  }
  explicit operator bool() const { return is_ours_; }

 private:
  bool is_ours_ = false;
};

void walk_stack(bool starts_at_signal) {
  walk = {starts_at_signal};
  sigset_t all_but_faults;
  sigset_t before;
  sigfillset(&all_but_faults);
  sigdelset(&all_but_faults, SIGSEGV);
  sigdelset(&all_but_faults, SIGBUS);
  pthread_sigmask(SIG_SETMASK, &all_but_faults, &before);
  // NOLINTNEXTLINE(cert-err52-cpp,modernize-avoid-setjmp-longjmp): no exception leaves a fault
  if (sigsetjmp(way_out, 0) == 0) _Unwind_Backtrace(step, nullptr);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

// After a call through a bad pointer there is no code to unwind from, so the walk starts at the
// call.
void walk_from_signal(const siginfo_t& signal, ucontext_t& context) {
  const bool is_fault = signal.si_signo == SIGSEGV && signal.si_code > 0;
  const auto address = reinterpret_cast<uintptr_t>(signal.si_addr);
#if defined(__x86_64__)
  greg_t* const registers = context.uc_mcontext.gregs;
  const auto before = std::pair(registers[REG_RIP], registers[REG_RSP]);
  if (is_fault && address == static_cast<uintptr_t>(registers[REG_RIP])) {
    registers[REG_RIP] = *reinterpret_cast<greg_t*>(registers[REG_RSP]) - 1;
    registers[REG_RSP] += sizeof(greg_t);
  }
  walk_stack(true);
  std::tie(registers[REG_RIP], registers[REG_RSP]) = before;
#elif defined(__aarch64__)
  const auto before = context.uc_mcontext.pc;
  if (is_fault && address == before) context.uc_mcontext.pc = context.uc_mcontext.regs[30] - 1;
  walk_stack(true);
  context.uc_mcontext.pc = before;
#else
  walk_stack(true);
#endif
}

void keep_walk(Crash& crash, int signal, State state) {
  std::array<char, 16> thread{};
  if (gettid() != getpid()) os::call(SYS_prctl, PR_GET_NAME, thread.data(), 0, 0, 0);
  crash.signal = signal;
  crash.time = fabric->now();
  crash.thread = std::string_view(thread.data());
  crash.stack = walk.frames;
  crash.state = state;
}

}  // namespace

void note_endings(Fabric& own_fabric) {
  walker = 0;
  if (std::exchange(fabric, &own_fabric) != nullptr) return;
  on_exit([](int status, void*) { note_exit(status); }, nullptr);
}

void note_exit(int status) {
  LifeRecord* const life = own_life();
  if (life == nullptr || fabric == nullptr || life->exited_at.load() != Time{}) return;
  life->exit_status = status & 0xff;
  const bool is_unsettled = life->crash.state == State::handled;
  if (is_unsettled || (life->exit_status != 0 && fabric->header().watches_crashes)) {
    if (const Turn turn{}) {
      walk_stack(false);
      std::copy_n(walk.frames.begin(), life->exit_stack.size(), life->exit_stack.begin());
      // The handler has either called exit, or jumped out of itself long ago.
      if (is_unsettled) life->crash.state = walk.handlers != 0 ? State::fatal : State::none;
    }
  }
  life->exited_at = fabric->now();
}

void note_sanitizer_error() {
  LifeRecord* const life = own_life();
  if (life == nullptr || fabric == nullptr) return;
  const Turn turn;
  if (!turn || life->crash.state == State::fatal) return;
  walk_stack(false);
  if (life->crash.state == State::none || walk.handlers == 0) {
    keep_walk(life->crash, 0, State::fatal);
  }
}

bool note_crash(const siginfo_t& signal, ucontext_t& context, State state) {
  const os::ErrnoKeeper keeper;
  LifeRecord* const life = own_life();
  if (life == nullptr) return false;
  const Turn turn;
  Crash& crash = life->crash;
  if (!turn || crash.state == State::fatal) return false;
  walk_from_signal(signal, context);
  // A handler ends its work by sending the signal again, or by abort().
  const bool is_resent = signal.si_code <= 0 && signal.si_signo == crash.signal;
  if (crash.state == State::handled && (is_resent || walk.handlers > 1)) {
    crash.state = state;
    return false;
  }
  keep_walk(crash, signal.si_signo, state);
  return true;
}

void note_recovery() {
  State handled = State::handled;
  if (LifeRecord* const life = own_life()) {
    life->crash.state.compare_exchange_strong(handled, State::none);
  }
}

void escape_from_unwinder() {
  // NOLINTNEXTLINE(cert-err52-cpp,modernize-avoid-setjmp-longjmp): see walk_stack()
  if (walker == gettid()) siglongjmp(way_out, 1);
}

}  // namespace sv::sim
