#include "sim/os/interruption.h"

#include <sys/time.h>
#include <unistd.h>

#include <csignal>
#include <ctime>
#include <optional>

#include "sim/os/system.h"

namespace sv::sim::os {
namespace {

void do_nothing(int /*signal*/) {}

struct sigaction action_of(int number) {
  struct sigaction action {};
  sigaction(number, nullptr, &action);
  return action;
}

// An alarm that is set to ring once is a deadline.
bool has_deadline() {
  itimerval timer{};
  getitimer(ITIMER_REAL, &timer);
  return timerisset(&timer.it_value) && !timerisset(&timer.it_interval);
}

// SA_RESTART or 0, if this thread could be interrupted.
std::optional<int> restart_flag() {
  sigset_t blocked;
  pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
  std::optional<int> flag;
  for (const int number :
       {SIGALRM, SIGCHLD, SIGIO, SIGPROF, SIGURG, SIGUSR1, SIGUSR2, SIGVTALRM, SIGWINCH}) {
    const struct sigaction action = action_of(number);
    if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN ||
        sigismember(&blocked, number) == 1 || (number == SIGALRM && has_deadline())) {
      continue;
    }
    flag = flag.value_or(SA_RESTART) & action.sa_flags;
  }
  return flag;
}

class ThreadTimer {
 public:
  explicit ThreadTimer(int number) {
    sigevent event{.sigev_signo = number, .sigev_notify = SIGEV_THREAD_ID};
    event._sigev_un._tid = gettid();
    is_made_ = timer_create(CLOCK_MONOTONIC, &event, &timer_) == 0;
  }
  ThreadTimer(const ThreadTimer&) = delete;
  ThreadTimer& operator=(const ThreadTimer&) = delete;
  ~ThreadTimer() {
    if (is_ours()) timer_delete(timer_);
  }

  void set(std::chrono::nanoseconds delay) const {
    constexpr long kSecond = 1'000'000'000;
    const itimerspec when{.it_value = {delay.count() / kSecond, delay.count() % kSecond}};
    if (is_ours()) timer_settime(timer_, 0, &when, nullptr);
  }

 private:
  // A forked child has no timers.
  bool is_ours() const { return is_made_ && owner_ == getpid(); }

  timer_t timer_{};
  bool is_made_ = false;
  const pid_t owner_ = getpid();
};

}  // namespace

void interrupt_after(std::chrono::nanoseconds delay) {
  const ErrnoKeeper keeper;
  const int stand_in = SIGRTMAX - 2;  // valgrind and QEMU take those above it
  const auto handler = action_of(stand_in).sa_handler;
  const std::optional<int> flag = restart_flag();
  if (!flag || (handler != SIG_DFL && handler != do_nothing)) return;
  struct sigaction action {};
  action.sa_handler = do_nothing;
  action.sa_flags = *flag | SA_ONSTACK;
  sigaction(stand_in, &action, nullptr);
  thread_local const ThreadTimer timer(stand_in);
  timer.set(delay);
}

}  // namespace sv::sim::os
