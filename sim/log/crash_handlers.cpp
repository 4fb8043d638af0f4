#include "sim/log/crash_handlers.h"

#include <sys/mman.h>

#include "sim/log/endings.h"
#include "sim/log/lives.h"
#include "sim/os/error.h"
#include "sim/os/memcheck.h"
#include "sim/os/system.h"

// glibc's other name for sigaction, which neither the preload library nor a sanitizer stands in
// front of.
extern "C" int __sigaction(int number, const struct sigaction* action, struct sigaction* before);

namespace sv::sim {
namespace {

struct Watched {
  int number;
  // A program that handles it is crashing, unless the handler returns. The others are handled in
  // the ordinary course of things.
  bool is_grave;
  bool is_wrapped = false;
  struct sigaction programs {};
};

constinit std::array<Watched, 8> watched{{{SIGSEGV, true},
                                          {SIGBUS, true},
                                          {SIGILL, true},
                                          {SIGFPE, true},
                                          {SIGABRT, true},
                                          {SIGTRAP, false},
                                          {SIGSYS, false},
                                          {SIGPIPE, false}}};

Fabric* watching;
std::atomic<pid_t> owner;  // of `watched`, which the child of a vfork shares
std::atomic_flag changing;

Watched* find(int number) {
  const auto found = std::ranges::find(watched, number, &Watched::number);
  return found != watched.end() ? &*found : nullptr;
}

// Not a mutex, as handlers change actions too.
class Change {
 public:
  Change() {
    while (changing.test_and_set()) os::yield();
  }
  Change(const Change&) = delete;
  Change& operator=(const Change&) = delete;
  ~Change() { changing.clear(); }

 private:
  os::SignalsBlocked blocked_;
};

// Returning from such a signal makes it come again, as the kernel first described it. valgrind
// goes on with registers that may be stale.
bool comes_again(const siginfo_t& signal) {
  return signal.si_code > 0 && signal.si_signo != SIGABRT && find(signal.si_signo)->is_grave &&
         !os::is_under_valgrind();
}

void reset_to_default(void* number) {
  const struct sigaction usual {};
  __sigaction(*static_cast<int*>(number), &usual, nullptr);
}

void on_signal(int number, siginfo_t* signal, void* context) {
  escape_from_unwinder();
  const struct sigaction programs = find(number)->programs;
  auto& interrupted = *static_cast<ucontext_t*>(context);
  if (programs.sa_handler == SIG_DFL) {
    note_crash(*signal, interrupted, Crash::State::fatal);
    reset_to_default(&number);
    if (!comes_again(*signal)) os::call(SYS_tgkill, getpid(), gettid(), number);
    return;
  }
  const bool is_noted = note_crash(*signal, interrupted, Crash::State::handled);
  if ((programs.sa_flags & SA_RESETHAND) != 0) {
    change_signal_action(number, reset_to_default, &number);
  }
  if ((programs.sa_flags & SA_SIGINFO) != 0) {
    programs.sa_sigaction(number, signal, context);
  } else {
    programs.sa_handler(number);
  }
  // abort() ends the process when the handler returns, by a way that we do not see.
  if (is_noted && (number != SIGABRT || signal->si_code != SI_TKILL)) note_recovery();
}

void wrap(Watched& signal) {
  __sigaction(signal.number, nullptr, &signal.programs);
  struct sigaction ours = signal.programs;
  const bool is_default = ours.sa_handler == SIG_DFL;
  signal.is_wrapped = is_default || (signal.is_grave && ours.sa_handler != SIG_IGN);
  if (!signal.is_wrapped) return;
  if (is_default) ours = {.sa_flags = SA_ONSTACK};
  ours.sa_sigaction = on_signal;
  ours.sa_flags = static_cast<int>((ours.sa_flags | SA_SIGINFO) & ~SA_RESETHAND);
  __sigaction(signal.number, &ours, nullptr);
}

// False if someone has put a handler in front of ours by a bare system call. That one may call
// ours, so it must not be wrapped in turn.
bool unwrap(const Watched& signal) {
  if (!signal.is_wrapped) return true;
  struct sigaction present {};
  __sigaction(signal.number, nullptr, &present);
  return present.sa_sigaction == on_signal &&
         __sigaction(signal.number, &signal.programs, nullptr) == 0;
}

// A thread that has overflowed its stack has no room for a handler.
void give_signal_stack() {
  constexpr size_t kBytes = 256 << 10;
  stack_t stack{};
  if (os::call(SYS_sigaltstack, nullptr, &stack) != 0 || (stack.ss_flags & SS_DISABLE) == 0) return;
  stack = {
      .ss_sp = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
      .ss_size = kBytes};
  if (stack.ss_sp != MAP_FAILED) os::call(SYS_sigaltstack, &stack, nullptr);
}

// A child may crash on what it has inherited, without a call of its own.
void follow_into_child() {
  const os::ErrnoKeeper keeper;
  owner = getpid();
  changing.clear();
  note_endings(*watching);
  try {
    begin_life(*watching);
  } catch (const Error&) {
    // With no room for its record, its end goes unseen.
  }
}

}  // namespace

void install_crash_handlers(Fabric& fabric) {
  if (!fabric.header().watches_crashes || std::exchange(watching, &fabric) != nullptr) return;
  give_signal_stack();
  pthread_atfork(nullptr, nullptr, follow_into_child);
  const Change change;
  owner = getpid();
  for (Watched& signal : watched) wrap(signal);
}

void change_signal_action(int number, void (*change)(void*), void* argument) {
  Watched* const signal = find(number);
  if (signal == nullptr || owner == 0 || owner != getpid()) return change(argument);
  const Change turn;
  const bool is_ours = unwrap(*signal);
  change(argument);
  if (is_ours) wrap(*signal);
}

}  // namespace sv::sim
