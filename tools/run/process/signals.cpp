#include "tools/run/process/signals.h"

#include <sys/signalfd.h>

#include "tools/cli/error.h"

namespace sv::tools {

Signals::Signals() {
  sigset_t caught;
  sigemptyset(&caught);
  for (const int number :
       {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGPIPE}) {
    sigaddset(&caught, number);
  }
  descriptor_ = sim::os::Descriptor(signalfd(-1, &caught, SFD_CLOEXEC | SFD_NONBLOCK));
  if (!descriptor_) throw system_error("cannot watch signals");
  sigprocmask(SIG_BLOCK, &caught, &mask_before_);
  // Were SIGCHLD ignored, the kernel would throw the command's status away.
  const struct sigaction usual {};
  sigaction(SIGCHLD, &usual, &child_action_before_);
}

Signals::~Signals() {
  while (next()) {
  }
  restore();
  if (ends_by_interrupt_) raise(SIGINT);
}

std::optional<Signals::Arrival> Signals::next() {
  signalfd_siginfo info{};
  if (read(descriptor_.get(), &info, sizeof info) != sizeof info) return std::nullopt;
  const int number = static_cast<int>(info.ssi_signo);
  // A hang-up goes to the session's leader alone, which may be us.
  const bool is_from_terminal =
      info.ssi_code == SI_KERNEL && (number == SIGINT || number == SIGQUIT);
  if (number == SIGINT && is_from_terminal) was_interrupted_ = true;
  return Arrival{number, is_from_terminal};
}

void Signals::restore() const {
  sigaction(SIGCHLD, &child_action_before_, nullptr);
  sigprocmask(SIG_SETMASK, &mask_before_, nullptr);
}

void Signals::imitate(int status) {
  ends_by_interrupt_ = was_interrupted_ && status == kExitSignalBase + SIGINT;
}

}  // namespace sv::tools
